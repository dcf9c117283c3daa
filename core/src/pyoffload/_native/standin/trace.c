/* Repeats the trace records of a replayed construct. tools/_trace.py words them, and leaves marks
   for what changes from run to run. */
#include "standin.h"

#include <errno.h>
#include <pthread.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/uio.h>
#include <time.h>
#include <unistd.h>

enum { TIME = 1, ID = 2, FLUSH = 3 };

/* tools/_trace_file.py owns this memory. */
struct trace_file {
  word descriptor, end;
  const char *ending;
  _Atomic word error; /* Once it is set, nothing more is written. */
};

static pthread_mutex_t writing = PTHREAD_MUTEX_INITIALIZER;

/* A signal handler that calls exit closes the trace, and must not wait for its own thread. */
static _Thread_local volatile bool is_writer;

static bool start_writing(void) {
  if (is_writer) return false;
  is_writer = true;
  pthread_mutex_lock(&writing);
  return true;
}

static void finish_writing(void) {
  pthread_mutex_unlock(&writing);
  is_writer = false;
}

static void forget_writer(void) { writing = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER; }

__attribute__((constructor)) static void survive_forks(void) {
  pthread_atfork(NULL, NULL, forget_writer);
}

static int write_at(int descriptor, struct iovec parts[2], off_t offset) {
  while (parts[1].iov_len) {
    ssize_t done = TEMP_FAILURE_RETRY(pwritev(descriptor, parts, 2, offset));
    if (done < 0) return errno;
    offset += done;
    for (struct iovec *part = parts; done; part++) {
      const size_t step = (size_t)done < part->iov_len ? (size_t)done : part->iov_len;
      *part = (struct iovec){(char *)part->iov_base + step, part->iov_len - step};
      done -= step;
    }
  }
  return 0;
}

/* Replaces the file's ending with the text and a new ending. Returns errno. */
int pyoffload_trace_append(struct trace_file *file, char *text, size_t size) {
  const struct iovec ending = {(void *)file->ending, strlen(file->ending)};
  if (!start_writing()) return 0;
  if (!file->error) {
    file->error = write_at(file->descriptor, (struct iovec[]){{text, size}, ending}, file->end);
    if (!file->error)
      file->end += size;
    else if (ftruncate(file->descriptor, file->end + ending.iov_len) == 0)
      write_at(file->descriptor, (struct iovec[]){{0}, ending}, file->end);
  }
  const int error = file->error;
  finish_writing();
  return error;
}

/* Lets no more writes through, and returns errno if one had failed. */
int pyoffload_trace_stop(struct trace_file *file) {
  const bool started = start_writing();
  const int error = atomic_exchange(&file->error, EBADF);
  if (started) finish_writing();
  return error;
}

bool trace_is_open(const struct trace_file *file) { return !file->error; }

/* Far from the ids that Python counts out. */
word next_trace_id(void) {
  static _Atomic word last = 1000000000000;
  return ++last;
}

static char *put_number(char *at, uint64_t number, int least_digits) {
  char digits[20], *first = digits + sizeof digits;
  for (; number || least_digits > 0; number /= 10, least_digits--)
    *--first = '0' + number % 10;
  return mempcpy(at, first, digits + sizeof digits - first);
}

static char *put_microseconds(char *at) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  at = put_number(at, now.tv_sec * UINT64_C(1000000) + now.tv_nsec / 1000, 1);
  *at++ = '.';
  return put_number(at, now.tv_nsec % 1000, 3);
}

void flush_draft(struct draft *draft) {
  if (draft->at > draft->text)
    pyoffload_trace_append(draft->file, draft->text, draft->at - draft->text);
  draft->at = draft->text;
}

void add_record(struct draft *draft, const char *record) {
  for (; *record; record++)
    switch (*record) {
    case TIME: draft->at = put_microseconds(draft->at); break;
    case ID: draft->at = put_number(draft->at, draft->id, 1); break;
    case FLUSH: flush_draft(draft); break;
    default: *draft->at++ = *record;
    }
}
