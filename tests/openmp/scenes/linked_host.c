// A program that offloads, and is linked to a library that does too.
#include "scenes.h"

int advance(void);

int main(void) {
  printf("%d", advance());
  printf(" %s", where());
  printf(" %d\n", advance());
}
