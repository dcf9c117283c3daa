// The types and mappers of the mapper programs. LLVM never removes the mapping of a struct that
// has a mapper, so cases keep such structs static, where no later variable takes their address.
#ifndef MAPPERS_H
#define MAPPERS_H

typedef struct {
  int length;
  int *data;
} vector;

typedef struct {
  int calls;
  vector input, output;
} job;

#pragma omp declare mapper(vector v) map(v, v.data[0 : v.length])
#pragma omp declare mapper(read_only : vector v) map(to : v, v.data[0 : v.length])
#pragma omp declare mapper(job j) map(j.calls, j.input, j.output)

#endif
