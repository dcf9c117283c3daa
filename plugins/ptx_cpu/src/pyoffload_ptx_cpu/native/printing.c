// A kernel's printf and assert. The format is the kernel's, so each conversion is rebuilt here.
#include "internal.h"

#include <stdio.h>

typedef struct {
  Block *block;
  Thread *thread;
  u32 site;
  u64 format, arguments;
  s32 count;
  FILE *output;
} Call;

static const u8 *reach(Call *call, u64 address, u64 size) {
  return resolve(call->block, call->thread, call->site, PTX_GENERIC, address, size, 0);
}

// Returns the string at an address, of which at most `limit` bytes will be read.
static const char *string_at(Call *call, u64 address, size_t limit) {
  for (size_t i = 0; i < limit && *reach(call, address + i, 1);)
    i++;
  return limit ? (const char *)reach(call, address, 1) : "";
}

static u64 next_argument(Call *call, u64 size) {
  u64 value = 0, address = (call->arguments + size - 1) & -size;
  memcpy(&value, reach(call, address, size), size);
  call->arguments = address + size, call->count++;
  return value;
}

static int next_number(Call *call, const char **format) {
  if (**format == '*') return ++*format, (s32)next_argument(call, 4);
  int number = 0;
  for (; **format >= '0' && **format <= '9'; ++*format)
    if (number < 100000000) number = 10 * number + **format - '0';
  return number;
}

// Prints the conversion that follows a percent sign, and returns the rest of the format.
static const char *convert(Call *call, const char *at) {
  const char *start = at - 1;
  char spec[16] = "%";
  for (; *at && strchr("-+ #0", *at); at++)
    if (!strchr(spec, *at)) strncat(spec, at, 1);
  int width = next_number(call, &at), precision = -1;
  if (*at == '.') at++, precision = next_number(call, &at);
  size_t shorts = strspn(at, "h"), longs = strspn(at + shorts, "lzjt");
  at += shorts + longs;
  bool integer = *at && strchr("diouxX", *at), real = *at && strchr("aAeEfFgG", *at);
  strcat(spec, "*.*");
  if (integer) strcat(spec, longs ? "ll" : shorts > 1 ? "hh" : shorts ? "h" : "");
  strncat(spec, at, 1);
  FILE *output = call->output;
  if (real) {
    union {
      u64 bits;
      double value;
    } number = {next_argument(call, 8)};
    if (output) fprintf(output, spec, width, precision, number.value);
  } else if ((integer && longs) || *at == 'p') {
    u64 value = next_argument(call, 8);
    if (output) fprintf(output, spec, width, precision, value);
  } else if (integer || *at == 'c') {
    u32 value = next_argument(call, 4);
    if (output) fprintf(output, spec, width, precision, value);
  } else if (*at == 's' && !longs) {
    u64 address = next_argument(call, 8);
    const char *text = address ? string_at(call, address, precision) : "(null)";
    if (output) fprintf(output, spec, width, precision, text);
  } else {
    ptx_fault *fault = &((Worker *)call->block)->fault;
    snprintf(fault->text, sizeof fault->text, "%.*s", (int)(at + 1 - start), start);
    fail(call->block, call->thread, call->site, PTX_BAD_FORMAT, 0);
  }
  return at + 1;
}

static s32 interpret(Call call) {
  for (const char *at = string_at(&call, call.format, SIZE_MAX); *at;) {
    if (at[0] == '%' && at[1] != '%') {
      at = convert(&call, at + 1);
    } else {
      if (call.output) putc(*at, call.output);
      at += *at == '%' ? 2 : 1;
    }
  }
  return call.count;
}

s32 print(Block *block, Thread *thread, u32 site, u64 format, u64 arguments) {
  if (!format) return -1;
  Call call = {block, thread, site, format, arguments, 0, NULL};
  interpret(call); // Once in silence, so that a fault comes before the stream is locked.
  call.output = stdout;
  flockfile(stdout);
  s32 count = interpret(call);
  fflush(stdout);
  funlockfile(stdout);
  return count;
}

void assertion(Block *block, Thread *thread, u32 site, u64 text, u64 file, u32 line) {
  Call call = {.block = block, .thread = thread, .site = site};
  ptx_fault *fault = &((Worker *)block)->fault;
  const char *condition = string_at(&call, text, 600), *path = string_at(&call, file, 400);
  snprintf(fault->text, sizeof fault->text, "`%.600s` (%.400s:%u)", condition, path, line);
  fail(block, thread, site, PTX_ASSERTION, 0);
}
