/* A program is a list of scenes, of which the first argument names one. */
#pragma once
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define EXPECT(condition)                                                                          \
  ((condition) ? (void)0 : (printf("line %d: not %s\n", __LINE__, #condition), exit(3)))

struct scene {
  const char *name;
  void (*play)(void);
};

#define SCENE(name) {#name, name}
#define PLAY(...)                                                                                  \
  int main(int count, char **arguments) {                                                          \
    const struct scene scenes[] = {__VA_ARGS__};                                                   \
    for (int given = 1; given < count; given++) {                                                  \
      size_t i = 0;                                                                                \
      while (strcmp(scenes[i].name, arguments[given]))                                             \
        EXPECT(++i < sizeof scenes / sizeof *scenes);                                              \
      scenes[i].play();                                                                            \
    }                                                                                              \
    puts("done");                                                                                  \
  }
