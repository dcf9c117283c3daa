/* Launches kernels with no Python, so that it can run under emulation. Prints their results. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "launch.h"
#include "plain.c"

int main(int count, char **arguments) {
  const char *types = arguments[2];
  const int slots = strlen(types);
  double out[512];
  struct frame *frame = calloc(1, sizeof *frame + 9 * slots);
  frame->kernel.function =
      strcmp(arguments[1], "many") ? (void (*)(void))mixed : (void (*)(void))many;
  frame->count = slots;
  frame->slots[0].pointer = out;
  for (int i = 1; i < slots && i + 2 < count; i++) {
    if (types[i] == 'f')
      frame->slots[i].f = atof(arguments[i + 2]);
    else if (types[i] == 'd')
      frame->slots[i].d = atof(arguments[i + 2]);
    else
      frame->slots[i].integer = atol(arguments[i + 2]);
  }
  memcpy(frame->slots + slots, types, slots);
  pyoffload_launch(frame);
  for (int i = 0; i < slots - 1; i++)
    printf("%.17g\n", out[i]);
  free(frame);
}
