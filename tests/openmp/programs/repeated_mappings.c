// One call site run many times with the same arguments while the mapping table changes under
// it. Each change comes after several identical calls, so that a remembered answer goes stale.
#include "check.h"

enum { PHASES = 6, STEADY = 6 };

static void increment_steadily(int *cell) {
  for (int i = 0; i < STEADY; i++) {
#pragma omp target map(tofrom : cell[0 : 1])
    cell[0]++;
  }
}

static void data_is_resident_only_some_of_the_time(void) {
  int cell = 0;
  for (int phase = 0; phase < PHASES; phase++) {
    int before = cell, resident = phase % 2;
#pragma omp target data map(tofrom : cell) if (resident)
    {
      increment_steadily(&cell);
      CHECK_EQ(cell, resident ? before : before + STEADY);
    }
    CHECK_EQ(cell, before + STEADY);
    CHECK(!is_mapped(&cell));
  }
}

static void the_device_copy_moves(void) {
  int cell = 0, device = omp_get_default_device();
  void *blockers[PHASES];
  for (int phase = 0; phase < PHASES; phase++) {
#pragma omp target enter data map(to : cell)
    increment_steadily(&cell);
#pragma omp target exit data map(from : cell)
    CHECK_EQ(cell, (phase + 1) * STEADY);
    // Likely to take the block just freed, so that the next copy lies elsewhere.
    blockers[phase] = omp_target_alloc(sizeof cell, device);
  }
  for (int phase = 0; phase < PHASES; phase++)
    omp_target_free(blockers[phase], device);
}

static void the_enclosing_mapping_changes_shape(void) {
  int values[2 * PHASES] = {0};
  for (int phase = 0; phase < PHASES; phase++) {
#pragma omp target data map(tofrom : values[PHASES - phase : 2 * phase + 1])
    {
      increment_steadily(&values[PHASES]);
      CHECK_EQ(values[PHASES], phase * STEADY);
    }
  }
  for (int i = 0; i < LENGTH(values); i++)
    CHECK_EQ(values[i], i == PHASES ? PHASES * STEADY : 0);
}

static void an_association_is_redirected(void) {
  int cell = 0, slots[PHASES], device = omp_get_default_device();
  int host = omp_get_initial_device(), *buffer = omp_target_alloc(sizeof slots, device);
  count_from(0, slots, PHASES);
  CHECK_EQ(omp_target_memcpy(buffer, slots, sizeof slots, 0, 0, device, host), 0);
  for (int phase = 0; phase < PHASES; phase++) {
    size_t offset = phase * sizeof cell;
    CHECK_EQ(omp_target_associate_ptr(&cell, buffer, sizeof cell, offset, device), 0);
    increment_steadily(&cell);
    CHECK_EQ(omp_target_disassociate_ptr(&cell, device), 0);
  }
  CHECK_EQ(omp_target_memcpy(slots, buffer, sizeof slots, 0, 0, host, device), 0);
  for (int phase = 0; phase < PHASES; phase++)
    CHECK_EQ(slots[phase], phase + STEADY);
  CHECK_EQ(cell, 0);
  omp_target_free(buffer, device);
}

static void a_missing_pointer_becomes_mapped(void) {
  int cell = 0, *pointer = &cell;
  uintptr_t seen = 0;
#pragma omp target data map(alloc : seen)
  for (int phase = 0; phase < PHASES; phase++) {
#pragma omp target data map(to : cell) if (phase % 2)
    for (int i = 0; i < STEADY; i++) {
#pragma omp target map(always, from : seen)
      seen = (uintptr_t)pointer;
      void *want = phase % 2 ? omp_get_mapped_ptr(&cell, omp_get_default_device()) : &cell;
      CHECK(seen == (uintptr_t)want);
    }
  }
}

static void repeated_entries_are_all_counted(void) {
  int cell = 0;
  for (int phase = 1; phase <= PHASES; phase++) {
    for (int i = 0; i < phase * STEADY; i++) {
#pragma omp target enter data map(to : cell)
      cell = -1;
    }
    increment_steadily(&cell);
    for (int i = 0; i < phase * STEADY; i++) {
      CHECK_EQ(cell, -1);
#pragma omp target exit data map(from : cell)
    }
    CHECK_EQ(cell, phase * STEADY);
    CHECK(!is_mapped(&cell));
  }
}

static void an_update_sometimes_finds_nothing(void) {
  int cell;
  for (int phase = 0; phase < PHASES; phase++) {
    cell = phase;
#pragma omp target data map(to : cell) if (phase % 2)
    for (int i = 0; i < STEADY; i++) {
      cell = -1;
#pragma omp target update from(cell)
      CHECK_EQ(cell, phase % 2 ? phase : -1);
    }
  }
}

static void an_updated_struct_gains_an_attached_pointer(void) {
  int data[1] = {0};
  struct {
    int amount;
    int *data;
  } job = {0, data};
#pragma omp target data map(to : job)
  for (int attached = 0; attached < 2; attached++) {
#pragma omp target data map(tofrom : job.data[0 : 1]) if (attached)
    for (int i = 1; i <= STEADY; i++) {
      job.amount = i;
#pragma omp target update to(job)
#pragma omp target
      if (attached) job.data[0] += job.amount;
#pragma omp target update from(job)
      CHECK(job.data == data);
      CHECK_EQ(data[0], 0);
    }
  }
  CHECK_EQ(data[0], STEADY * (STEADY + 1) / 2);
}

static void another_thread_keeps_changing_the_table(void) {
  enum { NEIGHBOURS = 200 };
  int cells[NEIGHBOURS + 1] = {0}, *resident = &cells[NEIGHBOURS];
#pragma omp target data map(tofrom : resident[0 : 1])
  {
#pragma omp parallel sections num_threads(2)
    {
      for (int i = 0; i < NEIGHBOURS; i++)
        increment_steadily(resident);
#pragma omp section
      for (int i = 0; i < NEIGHBOURS; i++) {
        int *neighbour = &cells[i];
#pragma omp target enter data map(to : neighbour[0 : 1])
      }
    }
    CHECK_EQ(*resident, 0);
  }
  CHECK_EQ(*resident, NEIGHBOURS * STEADY);
  for (int i = 0; i < NEIGHBOURS; i++) {
    CHECK(is_mapped(&cells[i]));
#pragma omp target exit data map(release : cells[i : 1])
  }
}

MAIN(
    CASE(data_is_resident_only_some_of_the_time),
    CASE(the_device_copy_moves),
    CASE(the_enclosing_mapping_changes_shape),
    CASE(an_association_is_redirected),
    CASE(a_missing_pointer_becomes_mapped),
    CASE(repeated_entries_are_all_counted),
    CASE(an_update_sometimes_finds_nothing),
    CASE(an_updated_struct_gains_an_attached_pointer),
    CASE(another_thread_keeps_changing_the_table),
)
