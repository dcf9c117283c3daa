/* The thread behind each command list: the order of commands, their work and their failure. */
#include "driver.h"

static const char *const operation_names[] = {
    [COPY] = "copy",     [FILL] = "fill", [LAUNCH] = "launch",       [BARRIER] = "barrier",
    [SIGNAL] = "signal", [WAIT] = "wait", [TIMESTAMP] = "timestamp",
};

static const struct event *awaited(const struct command *command, size_t index) {
  return (const struct event *)command->needs[index];
}

static bool is_ready(const struct command *command) {
  for (size_t i = 0; i < command->wait_count; i++)
    if (!awaited(command, i)->signalled) return false;
  return true;
}

static bool may_be_reordered(const struct command *command) {
  return command->operation == COPY || command->operation == FILL || command->operation == LAUNCH;
}

/* A list that promises no order runs its newest ready command first, so that a dependency which
 * the client did not state gives a wrong result. */
static struct command **next_to_run(struct command_list *list) {
  struct command **link = &list->queued, **chosen = NULL;
  if (!*link || commands_allowed == 0) return NULL;
  if (list->in_order || !may_be_reordered(*link)) return is_ready(*link) ? link : NULL;
  for (; *link && may_be_reordered(*link); link = &(*link)->next)
    if (is_ready(*link)) chosen = link;
  return chosen;
}

static ze_result_t perform(const struct command *command) {
  switch (command->operation) {
  case COPY: memcpy(command->destination, command->source, command->size); break;
  case FILL:
    for (size_t done = 0; done < command->size; done += command->pattern_size)
      memcpy((char *)command->destination + done, command->pattern, command->pattern_size);
    break;
  case TIMESTAMP: *(uint64_t *)command->destination = now() / NANOSECONDS_PER_TICK; break;
  case LAUNCH: return run_launch(&command->launch);
  case BARRIER:
  case SIGNAL:
  case WAIT: break;
  }
  return ZE_RESULT_SUCCESS;
}

static ze_result_t reason_to_skip(const struct command_list *list, const struct command *command) {
  if (command->doomed || list->failure) return command->doomed ? command->doomed : list->failure;
  for (size_t i = 0; i < command->wait_count; i++)
    if (awaited(command, i)->failure) return awaited(command, i)->failure;
  return command->injected;
}

static void retire(struct command *command, ze_result_t result, uint64_t start) {
  struct event *event = command->signal;
  if (event) {
    event->signalled = true;
    event->failure = result;
    event->signaller = NULL;
    event->ticks.kernelStart = start / NANOSECONDS_PER_TICK;
    event->ticks.kernelEnd = now() / NANOSECONDS_PER_TICK;
  }
  for (size_t i = 0; i < command->need_count; i++)
    command->needs[i]->users--;
  if (command->operation == LAUNCH)
    free_arguments(command->launch.arguments, command->launch.symbol);
  free(command->needs);
  free(command);
  announce_change();
}

static void run(struct command_list *list, struct command *command) {
  uint64_t start = now();
  ze_result_t result = reason_to_skip(list, command);
  if (result == ZE_RESULT_SUCCESS) {
    list->running = command;
    pthread_mutex_unlock(&driver_lock);
    void *host_copies[command->need_count + 1];
    begin_device_access(command, host_copies);
    result = perform(command);
    end_device_access(command, host_copies);
    pthread_mutex_lock(&driver_lock);
    list->running = NULL;
  }
  if (result != ZE_RESULT_SUCCESS && !command->doomed) {
    list->failure = result;
    if (command->signal) command->signal->failed_list = list;
  }
  retire(command, result, start);
}

void *run_command_list(void *argument) {
  struct command_list *list = argument;
  HOLD(driver_lock);
  while (!list->closing) {
    struct command **link = next_to_run(list);
    if (!link) {
      await_change(UINT64_MAX);
      continue;
    }
    struct command *command = *link;
    *link = command->next;
    if (commands_allowed > 0) commands_allowed--;
    run(list, command);
  }
  return NULL;
}

ze_result_t report_failure(struct command_list *list) {
  ze_result_t failure = list->failure;
  if (failure == ZE_RESULT_SUCCESS) return failure;
  list->failure = ZE_RESULT_SUCCESS;
  for (struct command *command = list->queued; command; command = command->next)
    command->doomed = failure;
  FOR_EACH(event, event)
  if (event->failed_list == list) event->failed_list = NULL;
  return failure;
}

/* A real wait fails when the device has dropped its work, so an injected failure drops it too. */
void abandon_work(struct command_list *list, ze_result_t failure) {
  struct command *dropped = list->queued;
  list->queued = NULL;
  list->object.users++;
  while (list->running)
    await_change(UINT64_MAX);
  list->object.users--;
  while (dropped) {
    struct command *next = dropped->next;
    retire(dropped, failure, now());
    dropped = next;
  }
  report_failure(list);
}

ze_result_t await_list(struct command_list *list, uint64_t timeout) {
  uint64_t deadline = deadline_after(timeout);
  list->object.users++;
  while ((list->queued || list->running) && await_change(deadline))
    continue;
  list->object.users--;
  return list->queued || list->running ? ZE_RESULT_NOT_READY : report_failure(list);
}

static ze_result_t check_event(const struct command_list *list, ze_event_handle_t handle) {
  RESOLVE(event, event, handle);
  REQUIRE(event->object.parent->parent == list->object.parent, INVALID_SYNCHRONIZATION_OBJECT,
          "the event belongs to another context");
  return ZE_RESULT_SUCCESS;
}

static ze_result_t check_events(const struct command_list *list, struct events events) {
  REQUIRE(events.waits || !events.wait_count, INVALID_SIZE, "the wait list is null");
  for (uint32_t i = 0; i < events.wait_count; i++) {
    TRY(check_event(list, events.waits[i]));
    REQUIRE(events.waits[i] != events.signal, INVALID_SYNCHRONIZATION_OBJECT,
            "the command waits for its own event");
  }
  if (events.signal) {
    TRY(check_event(list, events.signal));
    const struct event *event = (struct event *)events.signal;
    REQUIRE(!event->signalled && !event->signaller, INVALID_SYNCHRONIZATION_OBJECT,
            "the event is used again without a reset");
  }
  return ZE_RESULT_SUCCESS;
}

static void keep_in_use(struct command *command, void *needed) {
  struct object *object = needed;
  if (object) {
    command->needs[command->need_count++] = object;
    object->users++;
  }
}

ze_result_t submit(struct command_list *list, const struct command *described, struct events events,
                   struct object *const *needs, size_t need_count) {
  TRY(check_events(list, events));
  struct command *command = duplicate(described, sizeof *command);
  command->injected = count_command(operation_names[command->operation]);
  command->needs = allocate((events.wait_count + 1 + need_count) * sizeof *command->needs);
  command->wait_count = events.wait_count;
  for (uint32_t i = 0; i < events.wait_count; i++)
    keep_in_use(command, events.waits[i]);
  for (size_t i = 0; i < need_count; i++)
    keep_in_use(command, needs[i]);
  keep_in_use(command, events.signal);
  command->signal = (struct event *)events.signal;
  if (command->signal) command->signal->signaller = list;
  if (command->operation == LAUNCH) {
    struct launch *launch = &command->launch;
    launch->arguments = copy_arguments(launch->arguments, launch->symbol);
    record_launch(launch);
  }
  migrate_for(command);

  struct command **link = &list->queued;
  while (*link)
    link = &(*link)->next;
  *link = command;
  announce_change();
  return list->synchronous ? await_list(list, UINT64_MAX) : ZE_RESULT_SUCCESS;
}
