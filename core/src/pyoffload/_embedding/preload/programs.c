/* Finds the programs that the preload cannot reach. It may run in a child of vfork. */
#include "preload.h"

#include <elf.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#define REGISTRATION "__tgt_register_lib"

struct file {
  const char *bytes;
  size_t size;
};

static const void *part(struct file file, size_t offset, size_t size) {
  return offset <= file.size && size <= file.size - offset ? file.bytes + offset : NULL;
}

static bool lacks_loader(struct file file, const Elf64_Ehdr *header) {
  const Elf64_Phdr *segments = part(file, header->e_phoff, header->e_phnum * sizeof *segments);
  for (int i = 0; segments && i < header->e_phnum; i++)
    if (segments[i].p_type == PT_INTERP) return false;
  return segments;
}

static bool offloads(struct file file, const Elf64_Ehdr *header) {
  const Elf64_Shdr *sections = part(file, header->e_shoff, header->e_shnum * sizeof *sections);
  for (int i = 0; sections && i < header->e_shnum; i++) {
    if (sections[i].sh_type != SHT_DYNSYM || sections[i].sh_link >= header->e_shnum) continue;
    const Elf64_Shdr *table = &sections[sections[i].sh_link];
    const char *names = part(file, table->sh_offset, table->sh_size);
    return names && memmem(names, table->sh_size, REGISTRATION, sizeof REGISTRATION);
  }
  return false;
}

static bool is_program(const char *path, struct stat *status) {
  return stat(path, status) == 0 && S_ISREG(status->st_mode) && access(path, X_OK) == 0;
}

static bool is_elf_that(bool (*test)(struct file, const Elf64_Ehdr *), const char *path) {
  struct stat status;
  const int descriptor = is_program(path, &status) ? open(path, O_RDONLY | O_CLOEXEC) : -1;
  if (descriptor < 0) return false;
  void *bytes = mmap(NULL, status.st_size, PROT_READ, MAP_PRIVATE, descriptor, 0);
  close(descriptor);
  if (bytes == MAP_FAILED) return false;
  const struct file file = {bytes, status.st_size};
  const Elf64_Ehdr *header = part(file, 0, sizeof *header);
  const bool result = header && !memcmp(header->e_ident, ELFMAG, SELFMAG) &&
                      header->e_ident[EI_CLASS] == ELFCLASS64 && test(file, header);
  munmap(bytes, file.size);
  return result;
}

/* Returns whether there is such a program. */
static bool examine(const char *path, char *const *arguments) {
  struct stat status;
  if (!is_program(path, &status)) return false;
  const bool privileged = (status.st_mode & S_ISUID && status.st_uid != getuid()) ||
                          (status.st_mode & S_ISGID && status.st_gid != getgid());
  if (privileged && is_elf_that(offloads, path)) {
    pyoffload_report_escape(path, "it is set-user-ID or set-group-ID, so the loader ignores "
                                  "LD_PRELOAD; run a copy without that bit");
    return true;
  }
  const bool is_loader = !strncmp(basename(path), "ld-", 3);
  if (!privileged && (is_loader || !is_elf_that(lacks_loader, path))) return true;
  for (int i = 1; arguments && arguments[0] && arguments[i]; i++) {
    if (!is_elf_that(offloads, arguments[i])) continue;
    pyoffload_warn("%s is %s, so pyoffload cannot see to it that %s keeps the preload; put "
                   "`pyoffload run` between the two",
                   path, privileged ? "set-user-ID or set-group-ID" : "statically linked",
                   arguments[i]);
    break;
  }
  return true;
}

/* Takes no more stack than the path needs: a crash handler may exec from a small one. */
static void examine_in_path(const char *name, char *const *arguments) {
  const char *folder = getenv("PATH");
  for (size_t length; folder && *folder; folder += length + (folder[length] == ':')) {
    length = strcspn(folder, ":");
    const size_t size = length + strlen(name) + 2;
    if (size > PATH_MAX) continue;
    char path[size];
    stpcpy(stpcpy(mempcpy(path, folder, length), length ? "/" : ""), name);
    if (examine(path, arguments)) return;
  }
}

void examine_program(const char *name, bool search, char *const *arguments) {
  if (!name) return;
  const int error = errno;
  if (search && !strchr(name, '/'))
    examine_in_path(name, arguments);
  else
    examine(name, arguments);
  errno = error;
}

/* A library that was preloaded earlier, or the program itself, may define LLVM's entry points. */
__attribute__((constructor)) static void check_own_process(void) {
  Dl_info first, ours;
  if (dladdr(dlsym(RTLD_DEFAULT, REGISTRATION), &first) &&
      dladdr(dlsym(RTLD_DEFAULT, "pyoffload_bind"), &ours) && first.dli_fbase != ours.dli_fbase &&
      first.dli_sname && !strncmp(basename(first.dli_fname), "libomptarget", 12) &&
      is_elf_that(offloads, "/proc/self/exe"))
    pyoffload_report_escape(program_invocation_name,
                            "another libomptarget comes first; take it out of LD_PRELOAD");
}
