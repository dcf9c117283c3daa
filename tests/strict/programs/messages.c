// Each way of receiving gives the halo the values that it had before, which no checksum can show.
#include "scenes.h"

// Declared here, so that the test needs only Open MPI's runtime packages.
typedef void *handle;
extern char ompi_mpi_comm_self[], ompi_mpi_double[], ompi_mpi_op_sum[];
int MPI_Init(int *, char ***), MPI_Finalize(void), MPI_Start(handle *), MPI_Wait(handle *, void *);
int MPI_Sendrecv(void *, int, handle, int, int, void *, int, handle, int, int, handle, void *);
int MPI_Iallreduce(void *, void *, int, handle, handle, handle, handle *);
int MPI_Recv_init(void *, int, handle, int, int, handle, handle *);
int MPI_Send(void *, int, handle, int, int, handle);
int MPI_Unpack(void *, int, int *, void *, int, handle, handle);

#define SELF ompi_mpi_comm_self
#define DOUBLES N, ompi_mpi_double

static double *halo, *neighbour;
static handle request, persistent;

static void by_sendrecv(void) {
  MPI_Sendrecv(neighbour, DOUBLES, 0, 1, halo, DOUBLES, 0, 1, SELF, NULL);
}

static void by_a_collective(void) {
  MPI_Iallreduce(neighbour, halo, DOUBLES, ompi_mpi_op_sum, SELF, &request);
  MPI_Wait(&request, NULL);
}

static void by_a_persistent_request(void) {
  MPI_Start(&persistent);
  MPI_Send(neighbour, DOUBLES, 0, 2, SELF);
  MPI_Wait(&persistent, NULL);
}

static void by_unpacking(void) {
  MPI_Unpack(neighbour, N * sizeof(double), &(int){0}, halo, DOUBLES, SELF);
}

static void not_at_all(void) {}

static void exchange(void (*receive)(void)) {
  double *own = halo;
#pragma omp target data map(to : own[0 : N])
  {
#pragma omp target
    own[0] = 2;
    receive();
    show(own[0]);
#pragma omp target update to(own[0 : N])
  }
}

static void begin(void) {
  MPI_Init(NULL, NULL);
  halo = filled(N, 1), neighbour = filled(N, 1);
  MPI_Recv_init(halo, DOUBLES, 0, 2, SELF, &persistent);
}

static void halo_received(void) {
  begin();
  exchange(by_sendrecv);
  exchange(by_a_collective);
  exchange(by_a_persistent_request);
  exchange(by_unpacking);
  MPI_Finalize();
}

static void halo_forgotten(void) {
  begin();
  exchange(not_at_all);
  MPI_Finalize();
}

MAIN(SCENE(halo_received), SCENE(halo_forgotten))
