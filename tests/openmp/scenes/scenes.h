// A program of scenes plays the one that its first argument names. Tests judge what it prints.
#include <omp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define SCENE(function) {#function, function}
#define MAIN(...)                                                         \
    int main(int argc, char **argv) {                                     \
        const struct {                                                    \
            const char *name;                                             \
            void (*play)(void);                                           \
        } scenes[] = {__VA_ARGS__};                                       \
        for (size_t i = 0; i < sizeof scenes / sizeof *scenes; i++)       \
            if (argc > 1 && strcmp(argv[1], scenes[i].name) == 0) {       \
                scenes[i].play();                                         \
                return 0;                                                 \
            }                                                             \
        return 99;                                                        \
    }

// Only a device with memory of its own leaves the host's copy alone.
static inline const char *where(void) {
  int original = 1;
#pragma omp target map(to : original)
  original = 2;
  return original == 1 ? "device" : "host";
}
