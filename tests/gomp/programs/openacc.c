/* OpenACC's devices and data, with no queue. */
#include "scenes.h"

#include <openacc.h>
#include <sys/wait.h>
#include <unistd.h>

enum { N = 256 };

static int table[4] = {1, 2, 3, 4};
#pragma acc declare copyin(table)
int scale;
#pragma acc declare create(scale)
int linked[N];
#pragma acc declare link(linked)

static int constructions;
__attribute__((constructor)) static void construct(void) {
  printf("constructed %d\n", ++constructions);
}

#pragma acc routine seq
__attribute__((noinline)) int scaled(int i) { return table[i] * scale; }

static int scaled_on_device(int i) {
  int result;
#pragma acc serial copyout(result)
  result = scaled(i);
  return result;
}

static void declared(void) {
  scale = 10, table[1] = -1;
  acc_update_device(&scale, sizeof scale);
  EXPECT(scaled_on_device(1) == 20);
#pragma acc serial
  table[2] = 30;
  EXPECT(table[2] == 3);
#pragma acc update self(table[2 : 1])
  EXPECT(table[1] == -1 && table[2] == 30);
  linked[3] = 5;
#pragma acc serial copy(linked)
  linked[3]++;
  EXPECT(linked[3] == 6);
}

static void each_device_has_its_own(void) {
  const acc_device_t type = acc_get_device_type();
  for (int number = 0; number < 2; number++) {
    acc_set_device_num(number, type);
    scale = number + 5;
    acc_update_device(&scale, sizeof scale);
  }
  EXPECT(acc_get_device_num(type) == 1 && scaled_on_device(0) == 6);
  acc_set_device_num(0, type);
  EXPECT(scaled_on_device(0) == 5);
}

static void restart(void) {
  scale = 3;
  acc_update_device(&scale, sizeof scale);
  EXPECT(scaled_on_device(0) == 3);
  const acc_device_t type = acc_get_device_type();
  acc_shutdown(type);
  acc_init(type);
  EXPECT(scaled_on_device(0) == 0);
}

static void whole_update(void) {
#pragma acc update device(scale) // is dropped
}

struct vector {
  int length;
  double *values;
};

static void separate_memory(void) {
  double *values = calloc(N, sizeof *values), sum = 0;
  struct vector vector = {N, values};
  _Alignas(64) char odd[7] = "abcdef";
#if __GNUC__ >= 13 /* In one directive it attaches the member before it maps the struct. */
#pragma acc data copy(vector)
#pragma acc data copy(vector.values[0 : N])
#else
#pragma acc data copy(vector, vector.values[0 : N])
#endif
  {
#pragma acc parallel loop reduction(+ : sum) copy(odd[1 : 3])
    for (int i = 0; i < N; i++)
      sum += vector.values[i] = i, odd[2] = 'x';
    EXPECT(values[9] == 0 && sum == N * (N - 1) / 2 && !strcmp(odd, "abxdef"));
  }
  EXPECT(values[9] == 9 && vector.values == values && !acc_is_present(values, 8));
#pragma acc serial if (0) copyin(values[0 : N])
  values[9] = -1;
  EXPECT(values[9] == -1);
  free(values);
}

static void where(void) {
  const acc_device_t type = acc_get_device_type();
  int host, not_host, own, nvidia;
#pragma acc serial copyout(host, not_host, own, nvidia)
  {
    host = acc_on_device(acc_device_host), not_host = acc_on_device(acc_device_not_host);
    own = acc_on_device(type), nvidia = acc_on_device(acc_device_nvidia);
  }
  printf("host=%d not_host=%d own=%d nvidia=%d outside=%d\n", host, not_host, own, nvidia,
         acc_on_device(acc_device_host));
}

static void identity(void) {
  const acc_device_t types[] = {acc_device_not_host, acc_device_nvidia, acc_device_radeon};
  printf("type %d\n", acc_get_device_type());
  for (int i = 0; i < 3; i++)
    for (int number = 0; number < acc_get_num_devices(types[i]); number++)
      printf("%d.%d %s\n", types[i], number,
             acc_get_property_string(number, types[i], acc_property_name));
}

static void on_radeon(void) {
  acc_set_device_type(acc_device_radeon);
  int radeon;
#pragma acc serial copyout(radeon)
  radeon = acc_on_device(acc_device_radeon);
  EXPECT(radeon);
  declared();
}

static size_t free_memory(void) {
  return acc_get_property(0, acc_get_device_type(), acc_property_free_memory);
}

static void memory(void) {
  const size_t before = free_memory();
  EXPECT(before == (size_t)sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE));
  void *block = acc_malloc(1 << 20);
  EXPECT(free_memory() == before - (1 << 20));
  acc_free(block);
  EXPECT(free_memory() == before && !acc_malloc((size_t)1 << 60));
}

/* This is no `routine`, which only the host version of a region can get away with. */
__attribute__((noinline)) static void say(void) { fputs("from the device\n", stdout); }

static void prints(void) {
#pragma acc serial
  say();
}

__attribute__((noipa)) static void write_past(float *first, float *second, int length) {
#pragma acc parallel loop copy(first[0 : length], second[0 : length]) // too short
  for (int i = 0; i <= length; i++)
    first[i] = second[0]; // overruns
}

static void short_section(void) {
  float *first = calloc(2 * N, sizeof *first), *second = calloc(2 * N, sizeof *second);
  write_past(first, second, N);
  free(first), free(second);
}

static void short_section_on_a_queue(void) {
  float *values = calloc(2 * N, sizeof *values);
#pragma acc parallel loop copy(values[0 : N]) async // queued and too short
  for (int i = 0; i < 2 * N; i++)
    values[i] = 1;
#pragma acc wait
  free(values);
}

static void shallow_copy(void) {
  struct vector vector = {N, calloc(N, sizeof(double))};
#pragma acc serial copy(vector)
  vector.values[0] = 1;
}

static void unnamed_pointer(void) {
  float *values = calloc(N, sizeof *values);
#pragma acc enter data copyin(values[0 : N])
#pragma acc parallel loop
  for (int i = 0; i < N; i++)
    values[i] = 1;
  free(values);
}

static void absent(void) {
  static float values[N];
#pragma acc serial present(values) // is absent
  values[0]++;
}

static void endless(void) {
#pragma acc serial
  for (volatile int forever = 1; forever;) // spins
    ;
}

struct vector kept;

static void wasteful(void) {
  kept.values = calloc(N, sizeof(double));
  double *input = calloc(N, sizeof *input);
  static double output[N];
  acc_copyin(kept.values, N * sizeof(double)); // left
  for (int round = 0; round < 3; round++) {
#pragma acc parallel loop copy(input[0 : N]) copyout(output) async(1) // wastes
    for (int i = 0; i < N; i++)
      output[i] = input[i] + round + 1;
#pragma acc wait
  }
  free(input);
}

static void forks(void) {
  scaled_on_device(0);
  fflush(stdout);
  for (int offloads = 0; offloads < 2; offloads++) {
    int status;
    if (!fork()) exit(offloads ? scaled_on_device(0) : 0);
    wait(&status);
    EXPECT(offloads ? WIFSIGNALED(status) : status == 0);
  }
}

PLAY(SCENE(declared), SCENE(each_device_has_its_own), SCENE(restart), SCENE(whole_update),
     SCENE(separate_memory), SCENE(where), SCENE(identity), SCENE(on_radeon), SCENE(memory),
     SCENE(prints), SCENE(short_section), SCENE(short_section_on_a_queue), SCENE(shallow_copy),
     SCENE(unnamed_pointer), SCENE(absent), SCENE(endless), SCENE(wasteful), SCENE(forks))
