/* Calls a library's routine from a region of its own. */
#include <stdio.h>

#pragma acc routine seq
int add_to_total(int step);
int advance(int step), total_on_host(void);

int main(void) {
  int result;
#pragma acc serial copyout(result)
  result = add_to_total(10);
  printf("%d", result);
  printf(" %d", advance(1));
  printf(" %d\n", total_on_host());
}
