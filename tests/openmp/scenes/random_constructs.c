// usage: SEED STEPS. Performs random constructs, few enough in kind to come again and again, and
// prints all that the host can observe after each. Other threads take part through regions that
// park inside their kernels, so one seed always gives one interleaving and one output.
#include "../programs/check.h"
#include <pthread.h>
#include <semaphore.h>

enum { ARRAYS = 2, WORDS = 8, WORKERS = 2, EPOCH = 400, REGION_KINDS = 6 };

struct section {
  unsigned *base;
  int first, length;
};

struct job {
  struct section section;
  int kind, parks;
  unsigned amount, seen;
  sem_t start, parked, resume, done;
};

static unsigned data[ARRAYS][WORDS], pointees[2][2], table[3];
static struct {
  unsigned *pointer, value;
} node = {pointees[0], 0};
static struct job jobs[WORKERS], own;
static int is_halved[ARRAYS], is_parked[WORKERS];

static int below(int limit) { return random() % limit; }

// Until the epoch ends, no two of these overlap in part.
static struct section any_section(void) {
  const int array = below(ARRAYS), length = is_halved[array] ? WORDS / 2 : WORDS;
  const int first = is_halved[array] * below(2) * length;
  // The table keeps the base too, and pointers between it and the section lead to the mapping.
  return below(4) ? (struct section){data[array] + first, 0, length}
                  : (struct section){data[0], array * WORDS + first, length};
}

// A host device shares the address space, so `job` is a side channel that no table knows.
#pragma omp declare target
static void work(struct job *job, unsigned *word, unsigned amount) {
  job->seen = *word = *word * 3 + amount;
  if (!job->parks) return;
  sem_post(&job->parked);
  sem_wait(&job->resume);
  job->seen = *word = *word * 5 + amount;
}
#pragma omp end declare target

static void region(struct job *job) {
  unsigned *p = job->section.base, amount = job->amount;
  const int first = job->section.first, length = job->section.length;
  const uintptr_t host = (uintptr_t)p;
  switch (job->kind) {
  case 0:
#pragma omp target map(tofrom : p[first : length]) is_device_ptr(job)
    work(job, &p[first], amount);
    break;
  case 1:
#pragma omp target map(to : p[first : length]) is_device_ptr(job)
    work(job, &p[first + 1], amount);
    break;
  case 2:
#pragma omp target map(always, tofrom : p[first : length]) is_device_ptr(job)
    work(job, &p[first + 2], amount);
    break;
  case 3:
#pragma omp target map(ompx_hold, tofrom : p[first : length]) is_device_ptr(job)
    work(job, &p[first + 3], amount);
    break;
  case 4:
#pragma omp target firstprivate(table) is_device_ptr(job)
    work(job, &table[1], amount);
    break;
  default:
#pragma omp target is_device_ptr(job)
  {
    unsigned was_translated = (uintptr_t)p != host;
    work(job, &was_translated, amount);
  }
  }
}

static void *serve(void *argument) {
  for (struct job *job = argument; sem_wait(&job->start) == 0; sem_post(&job->done))
    region(job);
  return NULL;
}

static void prepare(struct job *job, struct section section) {
  job->section = section;
  job->kind = below(REGION_KINDS);
  job->amount = below(100);
}

static unsigned park_or_resume(int worker, struct section section) {
  struct job *job = &jobs[worker];
  if ((is_parked[worker] ^= 1)) prepare(job, section);
  sem_post(is_parked[worker] ? &job->start : &job->resume);
  sem_wait(is_parked[worker] ? &job->parked : &job->done);
  return job->seen;
}

static void start_epoch(void) {
  for (int worker = 0; worker < WORKERS; worker++)
    if (is_parked[worker]) park_or_resume(worker, any_section());
  for (int half = 0; half < 2 * ARRAYS; half++) {
    unsigned *p = data[0] + half * WORDS / 2;
#pragma omp target exit data map(delete : p[0 : 1])
    (void)p;
    is_halved[half / 2] = below(2);
  }
}

static void move_node(void) {
  switch (below(12)) {
  case 0: {
#pragma omp target enter data map(to : node)
    break;
  }
  case 1:
  case 2: {
#pragma omp target exit data map(from : node)
    break;
  }
  case 3: node.pointer = pointees[below(2)]; break;
  case 4:
  case 5: {
#pragma omp target update from(node)
    break;
  }
  case 6:
  case 7: node.value++;
#pragma omp target update to(node)
    break;
  default:
#pragma omp target map(tofrom : node, node.pointer[0 : 2])
    node.value += node.pointer[1]++;
  }
}

static unsigned act(int action) {
  const struct section section = any_section();
  unsigned *p = section.base;
  const int first = section.first, length = section.length;
  switch (action) {
  case 0: {
#pragma omp target enter data map(to : p[first : length])
    return 0;
  }
  case 1: {
#pragma omp target exit data map(from : p[first : length])
    return 0;
  }
  case 2: {
#pragma omp target exit data map(delete : p[first : length])
    return 0;
  }
  case 3:
  case 4: {
#pragma omp target update from(p[first : length])
    return 0;
  }
  case 5:
  case 6: {
#pragma omp target update to(p[first + 1 : 2])
    return 0;
  }
  case 7: return is_mapped(p + first);
  case 8: return table[1] = p[first + below(length)] = below(1000);
  case 9:
  case 10:
  case 11:
  case 12: return park_or_resume(below(WORKERS), section);
  case 13:
  case 14:
  case 15:
    move_node();
    return node.value + (node.pointer == pointees[0]) + pointees[0][1] * 7 + pointees[1][1];
  default:
    prepare(&own, section);
    region(&own);
    return own.seen;
  }
}

int main(int argc, char **argv) {
  if (argc != 3) return 2;
  srandom(atoi(argv[1]));
  for (struct job *job = jobs; job < jobs + WORKERS; job++) {
    sem_t *signals[] = {&job->start, &job->parked, &job->resume, &job->done};
    for (int i = 0; i < LENGTH(signals); i++)
      sem_init(signals[i], 0, 0);
    job->parks = 1;
    pthread_create(&(pthread_t){0}, NULL, serve, job);
  }
  for (int step = 0; step < atoi(argv[2]); step++) {
    if (step % EPOCH == 0) start_epoch();
    // Every other epoch maps nothing for long, which lets the pools fill.
    const int least = step / EPOCH % 2 * 3, action = least + below(24 - least);
    unsigned seen = act(action), sum = 0;
    for (int i = 0; i < ARRAYS * WORDS; i++)
      sum = sum * 31 + data[i / WORDS][i % WORDS];
    printf("step %d, action %d: %u %u\n", step, action, seen, sum);
  }
  start_epoch();
}
