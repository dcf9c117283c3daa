/* Shared memory on a discrete GPU, which Intel's driver moves one whole allocation at a time.
 *
 * An append moves an allocation to the device and makes its pages inaccessible, so a system call
 * that is given them fails with EFAULT. The host's next touch faults and moves it back without
 * waiting, so the host never sees what commands that were still queued write to it.
 *
 * Here both sides use the same pages, which are therefore open while any command runs. */
#include "driver.h"

#include <signal.h>
#include <sys/mman.h>

/* Not the driver's lock: a thread that holds that one may fault. */
static pthread_mutex_t migration_lock = PTHREAD_MUTEX_INITIALIZER;
static struct allocation *on_device; /* linked by next_on_device */
static unsigned running_commands;
static struct sigaction previous_handler;
static bool fault_passed_on;

static bool migrates(const struct object *object) {
  const struct allocation *allocation = (const struct allocation *)object;
  return object->kind == KIND_allocation && allocation->type == ZE_MEMORY_TYPE_SHARED &&
         allocation->device && !allocation->device->integrated;
}

static void set_access(const struct allocation *allocation, bool open) {
  int protection = open ? PROT_READ | PROT_WRITE : PROT_NONE;
  if (mprotect(allocation->pages, allocation->pages_size, protection)) abort();
}

/* The link to the allocation on the device that holds `address`, or to the end of the list. */
static struct allocation **link_to(const void *address) {
  struct allocation **link = &on_device;
  while (*link && !contains((*link)->pages, (*link)->pages_size, address))
    link = &(*link)->next_on_device;
  return link;
}

bool move_to_host(const void *address) {
  HOLD(migration_lock);
  struct allocation **link = link_to(address), *allocation = *link;
  if (!allocation) return false;
  *link = allocation->next_on_device;
  set_access(allocation, true);
  return true;
}

static void handle_fault(int number, siginfo_t *info, void *context __attribute__((unused))) {
  /* Another thread may have moved it first, so a fault is foreign only if it comes again. */
  static _Thread_local void *retried __attribute__((tls_model("initial-exec")));
  bool sent = info->si_code <= 0;
  if (!sent && move_to_host(info->si_addr)) {
    retried = NULL;
  } else if (!sent && info->si_code == SEGV_ACCERR && retried != info->si_addr) {
    retried = info->si_addr;
  } else {
    /* The previous handler may in turn pass it to this one. */
    sigaction(number, fault_passed_on ? &(struct sigaction){0} : &previous_handler, NULL);
    fault_passed_on = true;
    if (sent) raise(number);
  }
}

/* Each time, as Intel's driver does, because the program may have installed its own since. */
static void install_handler(void) {
  struct sigaction ours = {.sa_sigaction = handle_fault, .sa_flags = SA_SIGINFO | SA_ONSTACK},
                   found;
  sigaction(SIGSEGV, &ours, &found);
  if (found.sa_sigaction != handle_fault) previous_handler = found;
}

static void move_to_device(struct object *object) {
  struct allocation *allocation = (struct allocation *)object;
  if (!migrates(object) || *link_to(allocation->pages)) return;
  install_handler();
  allocation->next_on_device = on_device;
  on_device = allocation;
  set_access(allocation, running_commands > 0);
}

void migrate_for(const struct command *command) {
  HOLD(migration_lock);
  for (size_t i = 0; i < command->need_count; i++)
    move_to_device(command->needs[i]);
  if (command->launch.indirect_access & ZE_KERNEL_INDIRECT_ACCESS_FLAG_SHARED)
    FOR_EACH(allocation, allocation) move_to_device(&allocation->object);
}

static void set_access_on_device(bool open) {
  for (struct allocation *each = on_device; each; each = each->next_on_device)
    set_access(each, open);
}

void begin_device_access(const struct command *command, void **host_copies) {
  HOLD(migration_lock);
  if (running_commands++ == 0) set_access_on_device(true);
  for (size_t i = 0; i < command->need_count; i++) {
    const struct allocation *allocation = (const struct allocation *)command->needs[i];
    bool left_early = migrates(command->needs[i]) && !*link_to(allocation->pages);
    host_copies[i] = left_early ? duplicate(allocation->start, allocation->size) : NULL;
  }
}

void end_device_access(const struct command *command, void **host_copies) {
  HOLD(migration_lock);
  for (size_t i = 0; i < command->need_count; i++) {
    const struct allocation *allocation = (const struct allocation *)command->needs[i];
    if (host_copies[i]) memcpy(allocation->start, host_copies[i], allocation->size);
    free(host_copies[i]);
  }
  if (--running_commands == 0) set_access_on_device(false);
}
