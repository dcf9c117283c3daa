// Each case repeats a construct, and then changes one thing about it or races with it.
#include "../programs/check.h"
#include <pthread.h>
#include <sys/wait.h>
#include <unistd.h>

enum { WARM = 4 };

#define WARM_UP(statement) for (int round_ = 0; round_ < WARM; round_++) { statement; }

static void add(int *values, int length, int amount) {
#pragma omp target map(tofrom : values[0 : length])
  for (int i = 0; i < length; i++)
    values[i] += amount;
}

static void literals_are_read_afresh(void) {
  static int x[1];
  WARM_UP(add(x, 1, round_));
  add(x, 1, 100);
  CHECK_EQ(x[0], 106);
}

static void host_data_is_copied_afresh(void) {
  static int x[1];
  WARM_UP(add(x, 1, 1));
  x[0] = 50;
  add(x, 1, 1);
  CHECK_EQ(x[0], 51);
}

static void address_changes(void) {
  static int x[2];
  WARM_UP(add(x, 1, 1));
  add(x + 1, 1, 1);
  CHECK_INTS(x, WARM, 1);
}

static void size_changes(void) {
  static int x[3];
  WARM_UP(add(x, 2, 1));
  add(x, 3, 1);
  add(x, 1, 1);
  CHECK_INTS(x, WARM + 2, WARM + 1, 1);
}

static int element(const int *base, int first) {
  int value = 0;
#pragma omp target map(to : base[first : 1]) map(from : value)
  value = base[first];
  return value;
}

static void base_changes(void) {
  static int x[3] = {1, 2, 3};
  WARM_UP(CHECK_EQ(element(x, 2), 3));
  CHECK_EQ(element(x + 1, 1), 3);
}

static void type_changes(void) {
  static int x = 1;
#pragma omp target data map(to : x)
  {
    WARM_UP(_Pragma("omp target update to(x)"));
    add(&x, 1, 1);
#pragma omp target update from(x)
  }
  CHECK_EQ(x, 2);
}

static int team_count(int teams) {
  int count = 0;
#pragma omp target teams num_teams(teams) map(from : count)
  if (omp_get_team_num() == 0) count = omp_get_num_teams();
  return count;
}

static void geometry_changes(void) {
  const int most = omp_get_num_procs() < 2 ? 1 : 2;
  WARM_UP(team_count(1));
  CHECK_EQ(team_count(most), most);
}

static void device_changes(void) {
  static int x[1];
#pragma omp target enter data map(to : x) device(1)
  WARM_UP(add(x, 1, 1));
  omp_set_default_device(1);
  add(x, 1, 100);
  omp_set_default_device(0);
  CHECK_EQ(x[0], WARM);
#pragma omp target exit data map(from : x) device(1)
  CHECK_EQ(x[0], 100);
}

static void data_becomes_present_and_absent_again(void) {
  static int x[4];
  WARM_UP(add(x + 1, 1, 1));
#pragma omp target data map(tofrom : x)
  {
    WARM_UP(add(x + 1, 1, 10));
    CHECK_EQ(x[1], WARM);
  }
  add(x + 1, 1, 100);
  CHECK_EQ(x[1], 11 * WARM + 100);
}

static void data_is_mapped_again_elsewhere(void) {
  static int x[1], other[1];
#pragma omp target enter data map(to : x)
  WARM_UP(add(x, 1, 1));
#pragma omp target exit data map(delete : x)
#pragma omp target data map(tofrom : other) map(tofrom : x)
  add(x, 1, 7);
  CHECK_EQ(x[0], 7);
  CHECK_EQ(other[0], 0);
}

static intptr_t seen_as(int *pointer) {
  intptr_t seen = 0;
#pragma omp target map(from : seen)
  seen = (intptr_t)pointer;
  return seen;
}

static void a_pointer_starts_to_lead_to_a_mapping(void) {
  static int x[8];
  WARM_UP(CHECK_EQ(seen_as(x), (intptr_t)x));
#pragma omp target data map(to : x[4 : 4])
  WARM_UP(CHECK_EQ(seen_as(x), (intptr_t)omp_get_mapped_ptr(x + 4, 0) - 4 * sizeof(int)));
  CHECK_EQ(seen_as(x), (intptr_t)x);
}

static void association_comes_and_goes(void) {
  static int x[1];
  int *memory = omp_target_alloc(sizeof x, 0);
  WARM_UP(add(x, 1, 1));
  omp_target_associate_ptr(x, memory, sizeof x, 0, 0);
  WARM_UP(add(x, 1, 100));
  omp_target_disassociate_ptr(x, 0);
  omp_target_free(memory, 0);
  add(x, 1, 1);
  CHECK_EQ(x[0], WARM + 1);
}

static struct {
  int *data;
} holder;

static int through_holder(int first) {
  int value = 0;
#pragma omp target map(to : holder.data[first : 1]) map(from : value)
  value = holder.data[first];
  return value;
}

static void an_attached_pointer_moves(void) {
  static int x[2] = {5, 6};
  holder.data = x;
  WARM_UP(CHECK_EQ(through_holder(1), 6));
  holder.data = x + 1;
  CHECK_EQ(through_holder(0), 6);
}

static void send_holder(void) {
#pragma omp target update to(holder)
}

static void a_pointer_gets_attached(void) {
  static int x[1] = {5};
  holder.data = x;
#pragma omp target data map(to : holder)
  {
    WARM_UP(send_holder());
#pragma omp target data map(to : holder.data[0 : 1])
    {
      send_holder();
      x[0] = 0;
      CHECK_EQ(through_holder(0), 5);
    }
  }
}

static int first_private(int value) {
  int values[2] = {value, value}, result = 0;
#pragma omp target firstprivate(values) map(from : result)
  result = ++values[1];
  return result;
}

static void private_copies_are_made_afresh(void) {
  WARM_UP(CHECK_EQ(first_private(round_), round_ + 1));
}

static void sites_that_share_a_variable_take_turns(void) {
  static int x[1];
  for (int i = 0; i < WARM; i++) {
    add(x, 1, 1);
#pragma omp target map(tofrom : x)
    x[0] *= 2;
  }
  CHECK_EQ(x[0], 30);
}

// A host device can reach these flags, which let the main thread act while a kernel runs.
static int started, go;
static int shared[2];

static void *held_region(void *held) {
  intptr_t started_at = (intptr_t)&started, go_at = (intptr_t)&go, hold = (intptr_t)held;
#pragma omp target map(tofrom : shared)
  {
    __atomic_store_n((int *)started_at, hold, __ATOMIC_SEQ_CST);
    while (hold && !__atomic_load_n((int *)go_at, __ATOMIC_SEQ_CST)) {
    }
    shared[0]++;
  }
  return NULL;
}

static void during_a_region(void (*act)(void)) {
  pthread_t thread;
  WARM_UP(held_region(NULL));
  go = 0;
  pthread_create(&thread, NULL, held_region, (void *)1);
  while (!__atomic_load_n(&started, __ATOMIC_SEQ_CST)) {
  }
  act();
  __atomic_store_n(&go, 1, __ATOMIC_SEQ_CST);
  pthread_join(thread, NULL);
}

static void unmap_shared(void) {
#pragma omp target exit data map(from : shared)
  CHECK_EQ(shared[0], 0); // The region holds the last reference, so it will do the copy.
  CHECK(is_mapped(shared));
}

static void an_unmap_respects_a_region_in_flight(void) {
  shared[0] = 0;
#pragma omp target enter data map(to : shared)
  during_a_region(unmap_shared);
  CHECK_EQ(shared[0], WARM + 1);
  CHECK(!is_mapped(shared));
}

static void change_the_other_half(void) { add(shared + 1, 1, 1); }

static void a_second_region_shares_the_copy_of_a_region_in_flight(void) {
  shared[0] = shared[1] = 0;
  WARM_UP(change_the_other_half());
  during_a_region(change_the_other_half);
  CHECK_INTS(shared, WARM + 1, WARM + 1);
  CHECK(!is_mapped(shared));
}

static void keep_shared(void) {
#pragma omp target enter data map(alloc : shared)
}

static void a_map_outlives_the_region_that_it_joined(void) {
  shared[0] = 0;
  during_a_region(keep_shared);
  CHECK_EQ(shared[0], WARM);
#pragma omp target exit data map(from : shared)
  CHECK_EQ(shared[0], WARM + 1);
}

static void ask_for_shared(void) { CHECK(is_mapped(shared)); }

static void a_query_sees_a_region_in_flight(void) { during_a_region(ask_for_shared); }

static void send_other_half(void) {
  shared[1]++;
#pragma omp target update to(shared[1 : 1])
}

static void an_update_reaches_a_region_in_flight(void) {
  shared[1] = 0;
  WARM_UP(send_other_half());
  during_a_region(send_other_half);
  CHECK_EQ(shared[1], WARM + 1);
}

static int is_translated(int *pointer) {
  const uintptr_t host = (uintptr_t)pointer;
  int result = 0;
#pragma omp target map(from : result)
  result = (uintptr_t)pointer != host;
  return result;
}

static void a_mapping_between_a_pointer_and_its_section_comes_and_goes(void) {
  static int x[4];
  int *middle = x + 1;
#pragma omp target data map(to : x[3 : 1])
  {
    WARM_UP(CHECK(is_translated(x)));
#pragma omp target data map(to : middle[0 : 1])
    for (int i = 0; i < 4 * WARM; i++)
      CHECK(!is_translated(x));
    CHECK(is_translated(x));
  }
  (void)middle;
}

static void *wait_with_a_pointer(void *pointer) {
  int *started_at = &started, *go_at = &go;
#pragma omp target is_device_ptr(started_at, go_at)
  {
    __atomic_store_n(started_at, pointer != NULL, __ATOMIC_SEQ_CST);
    while (!__atomic_load_n(go_at, __ATOMIC_SEQ_CST)) {
    }
  }
  return NULL;
}

static void a_region_releases_only_what_it_found(void) {
  pthread_t thread;
  started = go = 0;
  pthread_create(&thread, NULL, wait_with_a_pointer, shared);
  while (!__atomic_load_n(&started, __ATOMIC_SEQ_CST)) {
  }
#pragma omp target data map(to : shared)
  {
    __atomic_store_n(&go, 1, __ATOMIC_SEQ_CST);
    pthread_join(thread, NULL);
    CHECK(is_mapped(shared));
  }
}

static int tally;

static void *count_and_remap(void *index) {
  int own = 0;
  for (int i = 0; i < 2000; i++) {
#pragma omp target map(tofrom : tally, own)
    {
      __atomic_add_fetch(&tally, 1, __ATOMIC_SEQ_CST);
      own++;
    }
    if (i % 50 == (intptr_t)index) {
#pragma omp target data map(tofrom : tally)
      sched_yield();
    }
  }
  CHECK_EQ(own, 2000);
  return NULL;
}

static void threads_lose_no_update(void) {
  pthread_t threads[4];
  for (intptr_t i = 0; i < LENGTH(threads); i++)
    pthread_create(&threads[i], NULL, count_and_remap, (void *)i);
  for (int i = 0; i < LENGTH(threads); i++)
    pthread_join(threads[i], NULL);
  CHECK_EQ(tally, 8000);
  CHECK(!is_mapped(&tally));
}

static void a_forked_child_is_refused(void) {
  static int x[1];
  int status;
  WARM_UP(add(x, 1, 1));
  if (fork() == 0) {
    close(STDERR_FILENO);
    add(x, 1, 1);
    _exit(0);
  }
  wait(&status);
  CHECK(WIFSIGNALED(status));
}

MAIN(
    CASE(literals_are_read_afresh),
    CASE(host_data_is_copied_afresh),
    CASE(address_changes),
    CASE(size_changes),
    CASE(base_changes),
    CASE(type_changes),
    CASE(geometry_changes),
    CASE(device_changes),
    CASE(data_becomes_present_and_absent_again),
    CASE(data_is_mapped_again_elsewhere),
    CASE(a_pointer_starts_to_lead_to_a_mapping),
    CASE(association_comes_and_goes),
    CASE(an_attached_pointer_moves),
    CASE(a_pointer_gets_attached),
    CASE(private_copies_are_made_afresh),
    CASE(sites_that_share_a_variable_take_turns),
    CASE(an_unmap_respects_a_region_in_flight),
    CASE(a_second_region_shares_the_copy_of_a_region_in_flight),
    CASE(a_map_outlives_the_region_that_it_joined),
    CASE(a_query_sees_a_region_in_flight),
    CASE(an_update_reaches_a_region_in_flight),
    CASE(a_mapping_between_a_pointer_and_its_section_comes_and_goes),
    CASE(a_region_releases_only_what_it_found),
    CASE(threads_lose_no_update),
    CASE(a_forked_child_is_refused),
)
