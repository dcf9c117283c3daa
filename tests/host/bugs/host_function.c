static int twice(int value) { return 2 * value; }

int main(int count, char **arguments) {
  int (*volatile chosen)(int) = twice;
  int (*function)(int) = chosen;
#pragma omp target map(tofrom : count)
  count = function(count) + 1; // bug
  return count != 3 || !arguments;
}
