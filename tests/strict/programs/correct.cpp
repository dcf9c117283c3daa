// Correct programs that look like mapping bugs. Each aborts if it computes a wrong result.
#include "scenes.h"

#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <cassert>
#include <cmath>
#include <numeric>
#include <vector>

__attribute__((noinline, disable_sanitizer_instrumentation)) static void unseen_fill(double *values,
                                                                                     int count,
                                                                                     double value) {
  for (int i = 0; i < count; i++)
    values[i] = value;
}

static void scribble(double *values) {
#pragma omp target
  for (int i = 0; i < N; i++)
    values[i] = -1;
}

// The file holds what the host had before, so only the call itself shows the write.
static void read_from_a_file() {
  double *values = filled(N, 1);
  FILE *file = tmpfile();
  assert(fwrite(values, sizeof *values, N, file) == N);
#pragma omp target data map(to : values[0 : N])
  {
    scribble(values);
    rewind(file);
    assert(fread(values, sizeof *values, N, file) == N && values[5] == 1);
#pragma omp target update to(values[0 : N])
  }
}

static void restored_by_the_c_library() {
  double *values = filled(N, 1), *ones = filled(N, 1), *zeros = filled(N, 0);
  volatile size_t size = N * sizeof *values;
#pragma omp target data map(to : values[0 : N], zeros[0 : N])
  {
    scribble(values);
    assert(sscanf("1 1", "%lf %lf", &values[0], &values[5]) == 2 && values[5] == 1);
#pragma omp target update to(values[0 : N])
    // What memcpy and memset become with _FORTIFY_SOURCE.
    scribble(values);
    __builtin___memcpy_chk(values, ones, size, size);
    scribble(zeros);
    __builtin___memset_chk(zeros, 0, size, size);
    assert(values[5] == 1 && zeros[5] == 0);
#pragma omp target update to(values[0 : N], zeros[0 : N])
  }
}

static void written_without_hooks() {
  double *values = filled(N, 1);
#pragma omp target data map(to : values[0 : N])
  {
    scribble(values);
    unseen_fill(values, N, 1);
    unseen_fill(values + N / 2, 1, 7);
    assert(values[0] == 1 && values[N / 2] == 7);
#pragma omp target update to(values[0 : N])
  }
}

static void device_writes_without_hooks() {
  double *fresh = filled(N, 1), *old = filled(N, 1), sum = 0;
#pragma omp target data map(alloc : fresh[0 : N]) map(to : old[0 : N])
  {
    old[3] = 2;
#pragma omp target map(tofrom : sum)
    {
      unseen_fill(fresh, N, 3);
      unseen_fill(old, N, 4);
      sum = fresh[3] + old[3];
    }
  }
  assert(sum == 7);
}

static void same_value_written() {
  double *values = filled(N, 0), seen;
#pragma omp target data map(to : values[0 : N])
  {
    memset(values, 0, N * sizeof *values);
#pragma omp target map(from : seen)
    seen = values[1], values[2] = 0;
    assert(seen == 0 && values[2] == 0);
  }
}

static void scratch_space() {
  double *scratch = filled(N, 0), *result = filled(N, 0);
#pragma omp target enter data map(to : scratch[0 : N]) map(alloc : result[0 : N])
#pragma omp target
  for (int i = 0; i < N; i++)
    result[i] = scratch[i] = i;
#pragma omp target exit data map(release : scratch[0 : N])
#pragma omp target exit data map(from : result[0 : N])
  assert(result[9] == 9);
  free(scratch);
  double *reused = (double *)calloc(N, sizeof *reused);
  assert(reused[9] == 0);
}

__attribute__((noinline)) static void parse_and_scribble(const char *text) {
  double values[4], sum;
  assert(sscanf(text, "%lf %lf %lf %lf", values, values + 1, values + 2, values + 3) == 4);
  assert(values[1] == 2);
#pragma omp target map(to : values) map(from : sum)
  sum = values[1] += values[0];
  assert(sum == 3);
}

static void stack_reused() {
  parse_and_scribble("1 2 3 4");
  parse_and_scribble("1 2 3 4");
}

static void padding_copied() {
  struct record {
    char tag;
    double value;
    int number;
  } *first = new record[N], *second = new record[N];
#pragma omp target map(alloc : first[0 : N]) map(from : second[0 : N])
  {
    for (int i = 0; i < N; i++)
      first[i].tag = 1, first[i].value = 2, first[i].number = 3;
    for (int i = 0; i < N; i++)
      second[i] = first[N - 1 - i];
  }
  assert(second[4].number == 3);
}

static void attached_pointer_rewritten() {
  struct vector {
    double *data;
    int length;
  } v = {filled(N, 1), N}, same = v;
  double seen;
#pragma omp target data map(to : v, v.data[0 : N])
  {
    memcpy((void *volatile)&v, &same, sizeof v);
#pragma omp target update to(v)
#pragma omp target map(from : seen) map(v)
    seen = v.data[v.length - 1];
  }
  assert(seen == 1);
}

static void linked_on_the_device() {
  struct node {
    node *next;
    long value;
  } *last = new node{nullptr, 2}, *first = new node{last, 1};
  long sum;
#pragma omp target data map(to : first[0 : 1], last[0 : 1])
  {
#pragma omp target
    first->next = last;
    assert(((volatile node *)first)->next == last);
#pragma omp target map(from : sum)
    sum = first->value + first->next->value;
  }
  assert(sum == 3 && ((volatile node *)first)->next == last);
}

#pragma omp declare target
double first_table[4] = {1}, second_table[4] = {2};
const char *greeting = "hi"; // Its two copies hold different addresses.
#pragma omp end declare target

static void variables_side_by_side() {
  double seen;
#pragma omp target map(from : seen)
  seen = first_table[0] + second_table[0] + greeting[1], second_table[1] = 5;
#pragma omp target update from(second_table)
  assert(seen == 3 + 'i' && second_table[1] == 5);
}

static void copied_by_routine() {
  double *values = filled(N, 1), seen;
  const int host = omp_get_initial_device();
#pragma omp target data map(alloc : values[0 : N])
  {
    void *address = omp_get_mapped_ptr(values, 0);
    omp_target_memcpy(address, values, N * sizeof *values, 0, 0, 0, host);
#pragma omp target map(from : seen)
    seen = values[1]++;
    omp_target_memcpy(values, address, N * sizeof *values, 0, 0, host, 0);
    assert(seen == 1 && values[1] == 2);
  }
}

static void bump(double *values) {
#pragma omp target nowait map(tofrom : values[0 : N]) depend(inout : values[0])
  values[0]++;
}

static void every_way_to_wait() {
  double *values = filled(N, 0), *input = filled(N, 5);
  bump(values);
#pragma omp taskwait
  assert(values[0] == 1);
#pragma omp taskgroup
  bump(values);
  assert(values[0] == 2);
#pragma omp parallel num_threads(2)
#pragma omp masked
  bump(values);
  assert(values[0] == 3);
#pragma omp parallel num_threads(2)
  {
#pragma omp single
    bump(values);
    assert(values[0] == 4);
  }
  bump(values);
#pragma omp task depend(in : values[0])
  assert(values[0] == 5);
#pragma omp taskwait
  bump(values);
#pragma omp taskwait depend(in : values[0])
  assert(values[0] == 6);
#pragma omp target nowait map(to : input[0 : N]) map(tofrom : values[0 : N])
  values[0] = input[0];
  assert(input[0] == 5); // Both only read it.
#pragma omp taskwait
}

struct shape {
  virtual int sides() const { return 0; }
  virtual ~shape() = default;
};

struct square : shape {
  int sides() const override { return 4; }
};

static void atomics_and_classes() {
  std::vector<float> sums(4);
  std::atomic<long> total{0};
  float *data = sums.data();
  int count = 0;
#pragma omp target teams distribute parallel for map(tofrom : data[0 : 4], count)
  for (int i = 0; i < N; i++) {
#pragma omp atomic
    data[i % 4] += 1;
#pragma omp atomic
    count += 2;
  }
#pragma omp parallel for
  for (int i = 0; i < N; i++)
    total.fetch_sub(3);
  long expected = -3 * N;
  assert(total.compare_exchange_strong(expected, 1) && total.exchange(2) == 1 && total == 2);
  const shape *volatile figure = new square;
  assert(std::accumulate(sums.begin(), sums.end(), 0.f) == N && count == 2 * N);
  assert(figure->sides() == 4);
}

// A child's memory is its own, and must not mark its parent's as changed.
static void child_writes() {
  double *values = filled(N, 1), seen;
#pragma omp target data map(to : values[0 : N])
  {
#pragma omp target map(from : seen)
    seen = values[0];
    if (fork() == 0) {
      ((volatile double *)values)[0] = 2;
      _exit(0);
    }
    int status;
    assert(wait(&status) > 0 && status == 0);
#pragma omp target map(from : seen)
    seen = values[0];
  }
  assert(seen == 1);
}

static void threads_map_neighbours() {
  double *values = filled(64, 0);
#pragma omp parallel for num_threads(4)
  for (int part = 0; part < 4; part++) {
    double *own = values + part * 16;
    for (int step = 0; step < 100; step++) {
      own[1] += 1;
#pragma omp target map(tofrom : own[0 : 16])
      own[0] += own[1];
    }
    assert(own[0] == 5050);
  }
}

MAIN(SCENE(read_from_a_file), SCENE(written_without_hooks), SCENE(device_writes_without_hooks),
     SCENE(same_value_written), SCENE(scratch_space), SCENE(stack_reused), SCENE(padding_copied),
     SCENE(attached_pointer_rewritten), SCENE(linked_on_the_device), SCENE(variables_side_by_side), SCENE(copied_by_routine), SCENE(every_way_to_wait),
     SCENE(atomics_and_classes), SCENE(child_writes), SCENE(threads_map_neighbours),
     SCENE(restored_by_the_c_library))
