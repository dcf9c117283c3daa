module kernels
  use iso_c_binding
  use omp_lib
  implicit none
contains
  subroutine deal(teams, length, wanted) bind(c)
    integer(c_int), value :: length, wanted
    integer(c_int) :: teams(length), i
    if (wanted > 0) then
      !$omp target teams distribute map(from: teams) num_teams(wanted)
      do i = 1, length
        teams(i) = omp_get_team_num()
      end do
    else
      !$omp target teams distribute map(from: teams) dist_schedule(static, 1)
      do i = 1, length
        teams(i) = omp_get_team_num()
      end do
    end if
  end subroutine

  subroutine twice(values)
    integer(c_int) :: values(4)
    !$omp target map(tofrom: values)
    values(2) = 2 * values(2)
    !$omp end target
  end subroutine
end module
