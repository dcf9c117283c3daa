// A class that maps itself, with an instance that is destroyed after main.
#include <iostream>
#include <vector>

template <class T>
struct Array {
  T *values;
  int length;
  explicit Array(int length) : values(new T[length]()), length(length) {
#pragma acc enter data copyin(this[0 : 1])
#pragma acc enter data copyin(values[0 : length])
  }
  ~Array() {
#pragma acc exit data copyout(values[0 : length])
#pragma acc exit data delete (this[0 : 1])
    std::cout << "destroyed with " << values[9] << std::endl;
    delete[] values;
  }
  void add(T step) {
    T *own = values;
    const int count = length;
#pragma acc parallel loop present(own[0 : count])
    for (int i = 0; i < count; i++)
      own[i] += step;
  }
};

static Array<int> global(100);

int main() {
  Array<double> local(100);
  local.add(1.5);
  global.add(2);
  std::cout << "on the host " << local.values[9] << std::endl;
}
