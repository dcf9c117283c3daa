// C++ objects: device globals with constructors, members, references and templates, and
// offloading before and after main.
#include "check.h"

#pragma omp begin declare target
int constructions;

struct Stamp {
  int order;
  bool made_on_host;

  Stamp() : order(++constructions), made_on_host(omp_is_initial_device()) {}
};

Stamp first_stamp, second_stamp;
#pragma omp end declare target

// Owns an array that stays on the device for as long as the object lives.
template <typename Element>
class DeviceArray {
 public:
  explicit DeviceArray(int count) : length(count), data(new Element[count]()) {
#pragma omp target enter data map(to : this[0 : 1])
#pragma omp target enter data map(to : data[0 : length])
  }

  DeviceArray(const DeviceArray &) = delete;

  ~DeviceArray() {
#pragma omp target exit data map(release : data[0 : length])
#pragma omp target exit data map(release : this[0 : 1])
    delete[] data;
  }

  void add(Element amount) {
#pragma omp target
    for (int i = 0; i < length; i++)
      data[i] += amount * i;
  }

  void fetch() {
#pragma omp target update from(data[0 : length])
  }

  int length;
  Element *data;
};

static struct WholeRun {
  DeviceArray<int> array{3};

  WholeRun() { array.add(7); }

  ~WholeRun() {
    array.add(1);
    array.fetch();
    if (array.data[2] != 16) {
      fputs("a kernel launched after main gave a wrong value\n", stderr);
      _Exit(1);
    }
  }
} whole_run;

static void device_globals_are_constructed_once_in_order() {
  int seen[4] = {};
#pragma omp target map(from : seen)
  {
    seen[0] = first_stamp.order;
    seen[1] = second_stamp.order;
    seen[2] = constructions;
    seen[3] = first_stamp.made_on_host;
  }
  CHECK_INTS(seen, 1, 2, 2, false);
  CHECK(first_stamp.made_on_host);
}

static void a_host_global_offloads_before_main() {
  CHECK_INTS(whole_run.array.data, 0, 0, 0);
  whole_run.array.fetch();
  CHECK_INTS(whole_run.array.data, 0, 7, 14);
}

template <typename Element>
static void check_device_array() {
  DeviceArray<Element> array(4);
  array.add(2);
  array.add(3);
  CHECK_INTS(array.data, 0, 0, 0, 0);
  array.fetch();
  CHECK_INTS(array.data, 0, 5, 10, 15);
}

static void each_instantiation_has_its_own_kernel() {
  check_device_array<short>();
  check_device_array<double>();
}

struct Account {
  int balance = 100;
};

struct Savings : Account {
  int rate = 5;

  void pay_interest() {
#pragma omp target map(tofrom : balance) map(to : rate)
    {
      balance += rate;
      rate = 0;
    }
  }
};

static void members_are_mapped_through_this() {
  Savings savings;
  savings.pay_interest();
  savings.pay_interest();
  CHECK_EQ(savings.balance, 110);
  CHECK_EQ(savings.rate, 5);
}

static void references_map_what_they_refer_to() {
  int scalar = 1, values[3] = {1, 2, 3}, *pointer = values;
  int &scalar_reference = scalar, *&pointer_reference = pointer;
#pragma omp target map(to : scalar_reference) map(tofrom : pointer_reference[1 : 2])
  pointer_reference[2] += ++scalar_reference;
  CHECK_EQ(scalar, 1);
  CHECK_INTS(values, 1, 2, 5);
  CHECK(pointer == values);
}

static void a_kernel_allocates_its_own_memory() {
  int sum = 0, length = 10;
#pragma omp target map(tofrom : sum)
  {
    int *squares = new int[length];
    for (int i = 0; i < length; i++)
      squares[i] = i * i;
    for (int i = 0; i < length; i++)
      sum += squares[i];
    delete[] squares;
  }
  CHECK_EQ(sum, 285);
}

MAIN(
    CASE(device_globals_are_constructed_once_in_order),
    CASE(a_host_global_offloads_before_main),
    CASE(each_instantiation_has_its_own_kernel),
    CASE(members_are_mapped_through_this),
    CASE(references_map_what_they_refer_to),
    CASE(a_kernel_allocates_its_own_memory),
)
