// Execs from a signal's own small stack, as a handler that starts a debugger does.
#include <errno.h>
#include <signal.h>
#include <stdint.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

enum { SIZE = 1 << 17, ROOM = 3072 };

static char *stack;
static size_t signal_frame;

static void measure(int number) { signal_frame = (uintptr_t)stack + SIZE - (uintptr_t)&number; }

static void leave(int number) {
  char *arguments[] = {"echo", "handled", NULL};
  if (execv(getenv("NO_SUCH_VARIABLE"), arguments) == -1 && errno == EFAULT)
    execvp("echo", arguments);
  _exit(number);
}

static void handle(void (*handler)(int), size_t size) {
  sigaltstack(&(stack_t){.ss_sp = stack, .ss_size = size}, NULL);
  sigaction(SIGUSR1, &(struct sigaction){.sa_handler = handler, .sa_flags = SA_ONSTACK}, NULL);
  raise(SIGUSR1);
}

int main(void) {
  stack = (char *)mmap(NULL, 2 * SIZE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) + SIZE;
  mprotect(stack, SIZE, PROT_READ | PROT_WRITE);
  handle(measure, SIZE);
  handle(leave, signal_frame + ROOM);
  return 1;
}
