// One mapping bug in each scene. Markers name the bad access and the write that made it stale.
#include "scenes.h"

#pragma omp declare target
int gain = 1;
#pragma omp end declare target

static void missing_update_to(void) {
  double *in = filled(N, 1), sum = 0;
#pragma omp target data map(to : in[0 : N])
  for (int step = 0; step < 3; step++) {
    in[7] = step + 2; // missing_update_to writes
#pragma omp target map(tofrom : sum)
    sum += in[7]; // missing_update_to reads
  }
  show(sum);
}

// The device's copy starts a page, so the read begins in one that is current and ends in the next.
static void stale_across_pages(void) {
  char *bytes = (char *)filled(2048, 1) + 1000;
  long word = 0;
#pragma omp target data map(to : bytes[0 : 8192])
  {
    bytes[4096] = 5; // stale_across_pages writes
#pragma omp target map(from : word)
    memcpy(&word, bytes + 4089, sizeof word); // stale_across_pages reads
  }
  show(word);
}

static void missing_update_from(void) {
  double *out = filled(N, 1);
#pragma omp target data map(tofrom : out[0 : N])
  {
#pragma omp target teams distribute parallel for
    for (int i = 0; i < N; i++)
      out[i] = i + 2; // missing_update_from writes
    show(out[3]);     // missing_update_from reads
  }
}

static void initialised_after_mapping(void) {
  double *out = filled(N, 1);
#pragma omp target enter data map(to : out[0 : N])
  memset(out, 0, N * sizeof *out);
#pragma omp target
  out[5] = 3;   // initialised_after_mapping writes
  show(out[5]); // initialised_after_mapping reads
}

static void result_dropped(void) {
  double *out = filled(N, 1);
#pragma omp target map(to : out[0 : N])
  out[9] = 4;   // result_dropped writes
  show(out[9]); // result_dropped reads
}

// Neither an earlier stride nor the kernel's other result excuses this.
static void changed_after_strided_update(void) {
  double *out = filled(N, 1), last = 0;
#pragma omp target data map(to : out[0 : N])
  {
#pragma omp target update from(out[0 : 4 : 2])
#pragma omp target map(from : last)
    last = out[1] = 4; // changed_after_strided_update writes
  }
  show(last + out[1]); // changed_after_strided_update reads
}

static void half_returned(void) {
  double *out = filled(N, 1);
#pragma omp target enter data map(to : out[0 : N])
#pragma omp target
  for (int i = 0; i < N; i++)
    out[i] = 5; // half_returned writes
#pragma omp target exit data map(from : out[0 : N / 2])
  show(out[1]);
  show(out[N - 1]); // half_returned reads
}

static void written_to_a_file(void) {
  double *out = filled(N, 1);
  FILE *file = tmpfile();
#pragma omp target map(to : out[0 : N])
  out[9] = 4;                              // written_to_a_file writes
  show(fwrite(out, sizeof *out, N, file)); // written_to_a_file reads
}

static void integers_never_copied(void) {
  int counts[N] = {0};
#pragma omp target map(from : counts)
  for (int i = 0; i < N; i++)
    counts[i] += 1; // integers_never_copied reads
  show(counts[0]);
}

static void input_only_allocated(void) {
  double *in = filled(N, 1), *out = filled(N, 0);
#pragma omp target map(alloc : in[0 : N]) map(from : out[0 : N]) // input_only_allocated maps
  for (int i = 0; i < N; i++)
    out[i] = in[i] + 1; // input_only_allocated reads
  show(out[0]);
}

static void one_byte_stale(void) {
  char *text = calloc(16, 1);
  int sum = 0;
#pragma omp target data map(to : text[1 : 14])
  {
    text[6] = 'x'; // one_byte_stale writes
#pragma omp target map(tofrom : sum)
    {
      sum += ((volatile char *)text)[5] + ((volatile char *)text)[7];
      sum += ((volatile char *)text)[6]; // one_byte_stale reads
    }
  }
  show(sum);
}

static void member_stale(void) {
  struct {
    int step, unused;
    double result;
  } state = {1, 0, 0};
#pragma omp target data map(to : state.step) map(tofrom : state.result)
  {
    state.step = 2; // member_stale writes
#pragma omp target map(state.step, state.result)
    state.result = state.step; // member_stale reads
  }
  show(state.result);
}

static void variable_stale(void) {
  int seen;
#pragma omp target map(from : seen)
  seen = gain;
  gain = seen + 1; // variable_stale writes
#pragma omp target map(from : seen)
  seen = gain; // variable_stale reads
  show(seen);
}

static void variable_set_at_start(void) {
  int seen;
  gain = 8;
#pragma omp target map(from : seen)
  seen = gain; // variable_set_at_start reads
  show(seen);
}

static void other_device_stale(void) {
  double *shared = filled(N, 1), seen;
#pragma omp target data map(to : shared[0 : N]) device(1)
  {
#pragma omp target map(tofrom : shared[0 : N]) device(0) // other_device_stale writes
    shared[0] = 2;
#pragma omp target map(from : seen) device(1)
    seen = shared[0]; // other_device_stale reads
  }
  show(seen);
}

static void host_write_lost(void) {
  double *values = filled(N, 1);
#pragma omp target data map(tofrom : values[0 : N]) // host_write_lost maps
  values[2] = 6;                                    // host_write_lost writes
  show(values[2]);                                  // host_write_lost reads
}

static void read_past_the_end(void) {
  char *text = calloc(16, 1);
  int seen;
#pragma omp target map(to : text[0 : 5]) map(from : seen)
  seen = text[5]; // read_past_the_end reads
  show(seen);
}

static void read_before_the_start(void) {
  double *values = filled(N, 1), seen;
#pragma omp target map(to : values[8 : 512]) map(from : seen)
  seen = values[7]; // read_before_the_start reads
  show(seen);
}

static void write_into_the_guard(void) {
  double *values = filled(N, 1);
#pragma omp target map(tofrom : values[0 : 512])
  values[512] = 2; // write_into_the_guard reads
}

static void write_into_the_slack(void) {
  char *text = calloc(16, 1);
#pragma omp target map(tofrom : text[0 : 5])
  text[5] = 2; // write_into_the_slack reads
}

static void read_before_taskwait(void) {
  double *out = filled(N, 1);
#pragma omp target nowait map(tofrom : out[0 : N]) // read_before_taskwait writes
  out[0] = 2;
  show(out[0]); // read_before_taskwait reads
#pragma omp taskwait
}

static void write_during_update(void) {
  double *in = filled(N, 1);
#pragma omp target data map(to : in[0 : N])
  {
#pragma omp target update to(in[0 : N]) nowait // write_during_update writes
    show(in[0]);
#pragma omp parallel for num_threads(2)
    for (int i = 0; i < N; i++)
      in[i] = 2; // write_during_update reads
#pragma omp taskwait
  }
}

static void read_during_copy(void) {
  double *out = filled(N, 1), *buffer = omp_target_alloc(8, 0);
  const int host = omp_get_initial_device();
  omp_target_memcpy_async(out, buffer, 8, 0, 0, host, 0, 0, NULL); // read_during_copy writes
  show(out[0]);                                                    // read_during_copy reads
#pragma omp taskwait
}

static void address_reused(void) {
  double *old = filled(N, 1), seen;
#pragma omp target enter data map(to : old[0 : N])
  free(old); // address_reused frees
  double *new = filled(N, 2);
#pragma omp target map(to : new[0 : N]) map(from : seen)
  seen = new[100]; // address_reused reads
  show(seen);
}

static void update_of_nothing(void) {
  double *values = filled(N, 1);
#pragma omp target update to(values[0 : N]) // update_of_nothing maps
}

static void length_in_bytes(void) {
  double *values = filled(N, 1);
#pragma omp target map(to : values[0 : N * sizeof *values]) // length_in_bytes maps
  values[0] = 2;
}

static void long_copy_back(void) {
  double *values = filled(N, 1) + 10;
#pragma omp target map(from : values[0 : N - 9]) // long_copy_back maps
  values[0] = 2;
}

static double table[N];

static void long_static(void) {
  double *volatile pointer = table, *values = pointer;
#pragma omp target map(to : values[0 : N + 1]) // long_static maps
  values[0] = 2;
}

MAIN(SCENE(missing_update_to), SCENE(missing_update_from), SCENE(initialised_after_mapping),
     SCENE(result_dropped), SCENE(half_returned), SCENE(written_to_a_file),
     SCENE(integers_never_copied), SCENE(input_only_allocated), SCENE(one_byte_stale),
     SCENE(member_stale), SCENE(variable_stale), SCENE(variable_set_at_start),
     SCENE(other_device_stale), SCENE(host_write_lost), SCENE(read_past_the_end),
     SCENE(read_before_the_start), SCENE(write_into_the_guard), SCENE(write_into_the_slack),
     SCENE(read_before_taskwait), SCENE(write_during_update), SCENE(read_during_copy),
     SCENE(address_reused), SCENE(update_of_nothing), SCENE(length_in_bytes),
     SCENE(long_copy_back), SCENE(long_static), SCENE(changed_after_strided_update),
     SCENE(stale_across_pages))
