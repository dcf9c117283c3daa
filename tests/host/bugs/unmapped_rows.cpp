#include <vector>

struct Row {
  long length;
  float *cells;
};

int main() {
  std::vector<float> cells(8, 1);
  Row *rows = new Row[3]{{}, {}, {8, cells.data()}};
  float sum = 0;
#pragma omp target map(to : rows[0 : 3]) map(tofrom : sum)
  for (long i = 0; i < rows[2].length; i++)
    sum += rows[2].cells[i]; // bug
  return sum != 8;
}
