// launcher WAY PROGRAM ARGUMENT: starts a program with an environment of its own making.
#define _GNU_SOURCE
#include <fcntl.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#define WAY(name) if (!strcmp(argv[1], name))

int main(int argc, char **argv) {
  char *program = argv[2], **arguments = argv + 2, line[4096];
  char *own[] = {"LD_PRELOAD=libm.so.6", "KEPT=it's kept", NULL};
  pid_t child;
  if (argc != 4) return 99;
  snprintf(line, sizeof line, "'%s' %s", program, argv[3]);
  WAY("keeping") execv(program, arguments);
  clearenv();
  WAY("execve") execve(program, arguments, own);
  WAY("execvpe") execvpe(program, arguments, own);
  WAY("execle") execle(program, program, argv[3], NULL, own);
  WAY("fexecve") fexecve(open(program, O_RDONLY), arguments, own);
  WAY("execv") execv(program, arguments);
  WAY("execvp") execvp(program, arguments);
  WAY("execl") execl(program, program, argv[3], NULL);
  WAY("execlp") execlp(program, program, argv[3], NULL);
  WAY("posix_spawn") posix_spawn(&child, program, NULL, NULL, arguments, own);
  WAY("posix_spawnp") posix_spawnp(&child, program, NULL, NULL, arguments, NULL);
  WAY("system") return system(line) != 0;
  WAY("popen") return pclose(popen(line, "w")) != 0;
  WAY("vfork") {
    if (vfork() == 0) _exit(execve(program, arguments, own));
  }
  int status = 1;
  wait(&status);
  return status != 0;
}
