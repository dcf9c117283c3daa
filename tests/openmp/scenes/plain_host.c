// A host that knows nothing of OpenMP. Its arguments are a script:
//   open SLOT PATH, call SLOT FUNCTION, close SLOT, rounds COUNT PATH
#include <dirent.h>
#include <dlfcn.h>
#include <malloc.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static void *open_library(const char *path) {
  void *library = dlopen(path, RTLD_NOW);
  if (!library) {
    fprintf(stderr, "%s\n", dlerror());
    exit(1);
  }
  return library;
}

static int call(void *library, const char *name) { return ((int (*)(void))dlsym(library, name))(); }

// Prints resident pages, open descriptors, memory mappings and allocated bytes.
static void print_footprint(void) {
  long pages = 0, descriptors = 0, mappings = 0;
  FILE *file = fopen("/proc/self/statm", "r");
  if (fscanf(file, "%*d %ld", &pages) != 1) exit(1);
  file = freopen("/proc/self/maps", "r", file);
  for (int c; (c = getc(file)) != EOF;)
    mappings += c == '\n';
  fclose(file);
  DIR *folder = opendir("/proc/self/fd");
  while (readdir(folder))
    descriptors++;
  closedir(folder);
  printf("%ld %ld %ld %zu\n", pages, descriptors, mappings, mallinfo2().uordblks);
}

static void rounds(int count, const char *path) {
  for (int round = 0; round < count; round++) {
    void *library = open_library(path);
    if (call(library, "advance") != 1) exit(1);
    dlclose(library);
  }
  print_footprint();
}

int main(int argc, char **argv) {
  void *slots[4];
  for (char **word = argv + 1; word < argv + argc;) {
    const char *verb = *word++;
    int number = atoi(*word++);
    if (strcmp(verb, "open") == 0)
      slots[number] = open_library(*word++);
    else if (strcmp(verb, "call") == 0)
      printf("%d\n", call(slots[number], *word++));
    else if (strcmp(verb, "close") == 0)
      dlclose(slots[number]);
    else
      rounds(number, *word++);
  }
}
