/* One pool of threads for the process. Callers work on their own job, and idle workers help, so
 * any number of jobs can run at once and none depends on a worker being free. */
#define _GNU_SOURCE
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <time.h>
#include <unistd.h>

#include "launch.h"

/* Waking a thread costs more than a small kernel, so threads poll this long before they sleep. */
enum { POLL_NANOSECONDS = 50000 };
/* A job is left to its caller at first: sharing a shorter one only moves its data between cores. */
enum { HEAD_START_NANOSECONDS = 4000 };

struct job {
  void (*run)(const void *, long, long);
  const void *context;
  long count;
  atomic_long next;
  atomic_long helpers;
  struct job *older;
};

static struct pool {
  pthread_mutex_t lock;
  pthread_cond_t posted, helper_left;
  struct job *newest;
  atomic_long posts;
  long threads; /* the workers and one caller; 0 until the first job */
} pool = {.lock = PTHREAD_MUTEX_INITIALIZER,
          .posted = PTHREAD_COND_INITIALIZER,
          .helper_left = PTHREAD_COND_INITIALIZER};

static long now(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return time.tv_sec * 1000000000 + time.tv_nsec;
}

/* Takes shrinking shares: long runs of memory at first, an even finish at the end. */
static void work_on(struct job *job) {
  long first = job->next;
  while (first < job->count) {
    const long end = first + 1 + (job->count - first) / (4 * pool.threads);
    if (atomic_compare_exchange_weak(&job->next, &first, end)) {
      job->run(job->context, first, end);
      first = job->next;
    }
  }
}

static struct job *unfinished_job(void) {
  struct job *job = pool.newest;
  while (job && job->next >= job->count)
    job = job->older;
  return job;
}

/* Called and returns with the lock held. */
static void await_post(void) {
  const long seen = pool.posts, deadline = now() + POLL_NANOSECONDS;
  pthread_mutex_unlock(&pool.lock);
  while (pool.posts == seen && now() < deadline)
    sched_yield();
  if (pool.posts != seen)
    for (const long start = now() + HEAD_START_NANOSECONDS; now() < start;)
      continue;
  pthread_mutex_lock(&pool.lock);
  if (pool.posts == seen) pthread_cond_wait(&pool.posted, &pool.lock);
}

static void *worker(void *unused) {
  pthread_setname_np(pthread_self(), "pyoffload-host");
  pthread_mutex_lock(&pool.lock);
  for (;;) {
    struct job *job = unfinished_job();
    if (!job) {
      await_post();
      continue;
    }
    job->helpers++;
    pthread_mutex_unlock(&pool.lock);
    work_on(job);
    pthread_mutex_lock(&pool.lock);
    if (--job->helpers == 0) pthread_cond_broadcast(&pool.helper_left);
  }
  return unused;
}

static void start_workers(void) {
  cpu_set_t allowed;
  const long cores = sched_getaffinity(0, sizeof allowed, &allowed) == 0
                         ? CPU_COUNT(&allowed)
                         : sysconf(_SC_NPROCESSORS_ONLN);
  /* Workers leave the application's signals to its own threads, and keep only their faults. */
  sigset_t blocked, before;
  sigfillset(&blocked);
  const int faults[] = {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGTRAP, SIGPROF};
  for (unsigned i = 0; i < sizeof faults / sizeof *faults; i++)
    sigdelset(&blocked, faults[i]);
  pthread_sigmask(SIG_SETMASK, &blocked, &before);
  pthread_t thread;
  for (pool.threads = 1; pool.threads < cores; pool.threads++) {
    if (pthread_create(&thread, NULL, worker, NULL) != 0) break;
    pthread_detach(thread);
  }
  pthread_sigmask(SIG_SETMASK, &before, NULL);
}

/* A forked child has none of the workers, and starts its own when it needs them. */
static void forget_workers(void) {
  pool = (struct pool){.lock = PTHREAD_MUTEX_INITIALIZER,
                       .posted = PTHREAD_COND_INITIALIZER,
                       .helper_left = PTHREAD_COND_INITIALIZER};
}

__attribute__((constructor)) static void watch_forks(void) {
  pthread_atfork(NULL, NULL, forget_workers);
}

static void post(struct job *job) {
  pthread_mutex_lock(&pool.lock);
  if (!pool.threads) start_workers();
  job->older = pool.newest;
  pool.newest = job;
  pool.posts++;
  pthread_mutex_unlock(&pool.lock);
  pthread_cond_broadcast(&pool.posted);
}

static void retire(struct job *job) {
  if (job->helpers)
    for (const long deadline = now() + POLL_NANOSECONDS; job->helpers && now() < deadline;)
      continue;
  pthread_mutex_lock(&pool.lock);
  struct job **link = &pool.newest;
  while (*link != job)
    link = &(*link)->older;
  *link = job->older;
  while (job->helpers)
    pthread_cond_wait(&pool.helper_left, &pool.lock);
  pthread_mutex_unlock(&pool.lock);
}

void pyoffload_parallel(void (*run)(const void *, long, long), const void *context, long count) {
  if (count == 1) {
    run(context, 0, 1);
    return;
  }
  struct job job = {.run = run, .context = context, .count = count};
  post(&job);
  work_on(&job);
  retire(&job);
}
