! Prints a line for each part. With an argument, it makes that mistake or waste instead.
module state
  implicit none
  real(8) :: factor = 2
  !$omp declare target(factor)
  type field
    integer :: length
    real(8), allocatable :: values(:)
  end type
contains
  subroutine step(u)
    real(8), intent(inout) :: u(:, :)
    integer :: i, j
    !$omp target teams distribute parallel do collapse(2)
    do j = 1, size(u, 2)
      do i = 1, size(u, 1)
        u(i, j) = u(i, j) * factor
      end do
    end do
  end subroutine
end module

program arrays
  use omp_lib
  use state
  implicit none
  character(len=16) :: scene
  real(8), allocatable :: u(:, :), rate(:), heat(:)
  type(field) :: f
  integer :: i, j, total, seen(101), grid(7, 5)
  integer(8) :: k, wide
  real(8) :: start
  logical :: on_host

  call get_command_argument(1, scene)
  allocate(u(40, 30), rate(1000), heat(1000), f%values(32))
  u = 1; rate = 1; heat = 0; f%length = 32; f%values = 1

  if (scene == 'short') then
    !$omp target map(tofrom: heat(1:size(rate)/2)) ! <- short
    do i = 1, 1000
      heat(i) = i
    end do
    !$omp end target
  else if (scene == 'absent') then
    !$omp target update from(present: rate(2:3)) ! <- absent
  else if (scene == 'wasteful') then
    do j = 1, 4
      !$omp target teams distribute parallel do map(to: rate, u) map(tofrom: heat) ! <- wasteful
      do i = 1, 1000
        heat(i) = heat(i) + rate(i) * u(1, 1)
      end do
    end do
  else if (scene == 'implicit') then
    do j = 1, 2
      !$omp target
      heat(1) = rate(1)
      !$omp end target
    end do
  else if (scene == 'thrifty') then
    !$omp target data map(tofrom: u)
    do j = 1, 4
      call step(u)
    end do
    !$omp end target data
  end if
  if (scene /= '') stop

  factor = 3
  !$omp target update to(factor)
  !$omp target enter data map(to: u)
  call step(u)
  call step(u)
  total = nint(sum(u))
  !$omp target exit data map(from: u)
  print '(a, 2(1x, i0))', 'resident', total, nint(sum(u))

  !$omp target map(tofrom: f) map(from: on_host)
  on_host = omp_is_initial_device()
  do i = 1, f%length
    f%values(i) = f%values(i) + i
  end do
  !$omp end target
  print '(a, 1x, i0, 1x, l1)', 'derived', nint(sum(f%values)), on_host

  total = 0; wide = 0
  !$omp target teams distribute parallel do reduction(+: total) map(tofrom: total)
  do i = 1, 1001
    total = total + i
  end do
  !$omp target teams distribute reduction(+: wide) map(tofrom: wide)
  do k = 1, 100001
    wide = wide + k
  end do
  print '(a, 2(1x, i0))', 'reductions', total, wide

  grid = 0
  !$omp target teams distribute map(tofrom: grid)
  do j = 1, 5
    !$omp parallel do
    do i = 1, 7
      grid(i, j) = grid(i, j) + 1
    end do
  end do
  print '(a, 2(1x, i0))', 'nested', minval(grid), maxval(grid)

  !$omp target teams distribute parallel do map(from: seen)
  do i = 1, 101
    seen(i) = omp_get_thread_num()
  end do
  total = maxval(seen) + 1
  !$omp target teams distribute parallel do map(from: seen) thread_limit(2)
  do i = 1, 101
    seen(i) = omp_get_thread_num()
  end do
  print '(a, 2(1x, i0))', 'threads', total, maxval(seen) + 1

  !$omp target teams distribute map(from: seen)
  do i = 1, 101
    seen(i) = omp_get_num_teams()
  end do
  print '(a, 1x, i0)', 'teams', maxval(seen)

  ! The last thread is slow, and the first reads its part after the loop's barrier.
  seen = 0
  !$omp target parallel map(tofrom: seen, total) private(start)
  !$omp do
  do i = 1, 101
    start = omp_get_wtime()
    do while (i == 101 .and. omp_get_wtime() < start + 0.05)
    end do
    seen(i) = 1
  end do
  if (omp_get_thread_num() == 0) total = sum(seen)
  !$omp end target parallel
  print '(a, 1x, i0)', 'barrier', total
end program
