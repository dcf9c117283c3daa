/* A shared library with a device variable. */
static int total = START;
#pragma acc declare copyin(total)

#pragma acc routine seq
int add_to_total(int step) { return total += step; }

int advance(int step) {
  int result;
#pragma acc serial copyout(result)
  result = add_to_total(step);
  return result;
}

int total_on_host(void) { return total; }
