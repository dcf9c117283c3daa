/* An ordinary OpenMP program. Its region gives -1 unless it runs as SPIR-V. */
#include <stdio.h>

#pragma omp declare target
int offset = 0;
#pragma omp end declare target

enum { COUNT = 64 };

void saxpy(float a, float *x, float *y, int n) {
#pragma omp target teams ompx_bare num_teams(COUNT / 16) thread_limit(16) \
    map(to : x[0 : n]) map(tofrom : y[0 : n])
    {
#ifdef __SPIRV__
        int i = __builtin_spirv_global_invocation_id(0);
        if (i < n)
            y[i] += a * x[i] + offset;
#else
        y[0] = -1;
#endif
    }
}

int main(void) {
    float x[COUNT], y[COUNT], total = 0;
    for (int i = 0; i < COUNT; i++) {
        x[i] = i;
        y[i] = 1;
    }
    offset = 100;
#pragma omp target update to(offset)
    saxpy(2, x, y, COUNT);
    for (int i = 0; i < COUNT; i++)
        total += y[i];
    printf("%g %g %g\n", y[0], y[COUNT - 1], total);
    return 0;
}
