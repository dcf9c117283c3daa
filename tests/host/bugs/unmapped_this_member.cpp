struct Field {
  int length = 8;
  float *cells = new float[8]();
};

int main() {
  struct : Field {
    void fill() {
#pragma omp target
      for (int i = 0; i < length; i++)
        cells[i] = 1; // bug
    }
  } field;
  field.fill();
  return field.cells[7] != 1;
}
