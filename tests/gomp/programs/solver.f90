! Allocatable arrays, a module's variable, and temporaries that die before their queue runs.
module grid
  implicit none
  real :: weight(1) = 1
  !$acc declare create(weight)
contains
  real function weighted(value)
    !$acc routine seq
    real, intent(in) :: value
    weighted = weight(1) * value
  end function

  subroutine add_one(values)
    real, target :: values(:)
    real, pointer :: view(:)
    integer :: i
    view => values
    !$acc parallel loop present(view) async(1)
    do i = 1, 100
      view(i) = view(i) + 1
    end do
  end subroutine

  subroutine subtract(values, amount)
    real :: values(:), amount
    !$acc kernels present(values) async(1)
    values = values - amount
    !$acc end kernels
  end subroutine
end module

program solver
  use grid
  use openacc
  implicit none
  real, allocatable, target :: field(:), other(:)
  real :: amounts(2) = [3, -3]
  integer :: i, last
  logical :: on_device
  last = 100 + 100 * command_argument_count()
  allocate(field(100), other(200))
  field = 1
  other = 2
  weight = 3
  !$acc update device(weight(1:1))
  weight = 0
  !$acc enter data copyin(field)
  call add_one(field)
  call subtract(field(1:50), amounts(1))
  call subtract(field(3:9), amounts(2))
  !$acc parallel loop present(field) async(1)
  do i = 1, 100
    field(i) = weighted(field(i))
  end do
  !$acc wait
  if (field(5) /= 1) stop 2
  call acc_update_self(field) ! returns
  !$acc exit data delete(field)
  !$acc parallel loop copy(other(1:100)) copyout(on_device)
  do i = 1, last
    other(i) = 4 ! overruns
    on_device = acc_on_device(acc_device_not_host)
  end do
  print '(2f4.1, l2)', field(5), other(5), on_device
end program
