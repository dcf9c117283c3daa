struct list {
  double *data;
  struct list *next;
};

int main(void) {
  double values[4] = {0};
  struct list second = {values, 0}, first = {0, &second};
#pragma omp target map(to : first, first.next[0 : 1])
  first.next->data[1] = 1; // bug
  return values[1] != 1;
}
