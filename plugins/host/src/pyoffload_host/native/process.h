/* The process in which a strict device's kernels run. _strict/process.py is the other end. */
#ifndef PYOFFLOAD_PROCESS_H
#define PYOFFLOAD_PROCESS_H

#include <stddef.h>
#include <stdint.h>

/* The socket to the parent that lasts as long as the device. */
enum { CONTROL = 3 };

/* Requests and replies alike. `size` bytes follow. */
struct message {
  uint64_t operation, first, second, size;
};

/* Answers the requests on one socket, given as an integer, until it closes. */
void *serve_channel(void *socket);

/* Reads a request and up to two descriptors, and returns 0 at the end of the stream. */
int receive(int socket, struct message *request, int descriptors[2]);

/* From now on a fatal signal is described on CONTROL before the process ends. */
void report_crashes(void);

#endif
