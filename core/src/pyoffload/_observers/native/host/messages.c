/* Watches MPI fill the host's memory. How much it writes depends on its datatypes, so the whole
   variable gets the benefit. The letter is the argument that is filled: a is the first. */
#include "host.h"

#include <stdatomic.h>
#include <stdlib.h>

#define RECEIVES(name, buffer) FORWARD(MPI_##name, forget_results_at(buffer))
#define BOTH_RECEIVE(blocking, immediate, buffer)                                                  \
  RECEIVES(blocking, buffer) RECEIVES(immediate, buffer)

BOTH_RECEIVE(Allgather, Iallgather, d)
BOTH_RECEIVE(Allgatherv, Iallgatherv, d)
BOTH_RECEIVE(Allreduce, Iallreduce, b)
BOTH_RECEIVE(Alltoall, Ialltoall, d)
BOTH_RECEIVE(Alltoallv, Ialltoallv, e)
BOTH_RECEIVE(Alltoallw, Ialltoallw, e)
BOTH_RECEIVE(Bcast, Ibcast, a)
BOTH_RECEIVE(Exscan, Iexscan, b)
BOTH_RECEIVE(File_read, File_iread, b)
BOTH_RECEIVE(File_read_all, File_iread_all, b)
BOTH_RECEIVE(File_read_at, File_iread_at, c)
BOTH_RECEIVE(File_read_at_all, File_iread_at_all, c)
BOTH_RECEIVE(Gather, Igather, d)
BOTH_RECEIVE(Gatherv, Igatherv, d)
BOTH_RECEIVE(Mrecv, Imrecv, a)
BOTH_RECEIVE(Neighbor_allgather, Ineighbor_allgather, d)
BOTH_RECEIVE(Neighbor_allgatherv, Ineighbor_allgatherv, d)
BOTH_RECEIVE(Neighbor_alltoall, Ineighbor_alltoall, d)
BOTH_RECEIVE(Neighbor_alltoallv, Ineighbor_alltoallv, e)
BOTH_RECEIVE(Neighbor_alltoallw, Ineighbor_alltoallw, e)
BOTH_RECEIVE(Recv, Irecv, a)
BOTH_RECEIVE(Reduce, Ireduce, b)
BOTH_RECEIVE(Reduce_scatter, Ireduce_scatter, b)
BOTH_RECEIVE(Reduce_scatter_block, Ireduce_scatter_block, b)
BOTH_RECEIVE(Scan, Iscan, b)
BOTH_RECEIVE(Scatter, Iscatter, d)
BOTH_RECEIVE(Scatterv, Iscatterv, e)
BOTH_RECEIVE(Get, Rget, a)
RECEIVES(Sendrecv, f)
RECEIVES(Sendrecv_replace, a)
RECEIVES(Unpack, d)

/* Each MPI has its own type of request, so starting any counts for every persistent receive. */
static struct persistent {
  uintptr_t buffer;
  struct persistent *next;
} *_Atomic persistents;

static void remember(uintptr_t buffer) {
  for (const struct persistent *each = persistents; each; each = each->next)
    if (each->buffer == buffer) return;
  struct persistent *new = malloc(sizeof *new);
  if (!new) return;
  *new = (struct persistent){buffer, persistents};
  while (!atomic_compare_exchange_weak(&persistents, &new->next, new))
    continue;
}

static void start_persistents(void) {
  for (const struct persistent *each = persistents; each; each = each->next)
    forget_results_at(each->buffer);
}

FORWARD(MPI_Recv_init, remember(a))
FORWARD(MPI_Start, start_persistents())
FORWARD(MPI_Startall, start_persistents())
