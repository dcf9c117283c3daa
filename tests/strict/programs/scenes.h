// A program is a list of scenes, and its arguments name those to play.
#include <omp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { N = 1000 };

#define SCENE(name) {#name, name}
#define MAIN(...)                                                                                  \
  int main(int count, char **arguments) {                                                          \
    const struct {                                                                                 \
      const char *name;                                                                            \
      void (*play)(void);                                                                          \
    } scenes[] = {__VA_ARGS__};                                                                    \
    int played = 0;                                                                                \
    for (int word = 1; word < count; word++)                                                       \
      for (size_t i = 0; i < sizeof scenes / sizeof *scenes; i++)                                  \
        if (!strcmp(arguments[word], scenes[i].name)) scenes[i].play(), played++;                  \
    puts("ended");                                                                                 \
    return played && played == count - 1 ? 0 : 99;                                                 \
  }

// Out of line, so that the compiler keeps every access of the scenes.
__attribute__((noinline, unused)) static double *filled(int count, double value) {
  double *values = (double *)malloc(count * sizeof *values);
  for (int i = 0; i < count; i++)
    values[i] = value;
  return values;
}

__attribute__((noinline, unused)) static void show(double value) { printf("%g\n", value); }
