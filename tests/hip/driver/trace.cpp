// Writes a line of JSON for each dispatch of a program's own kernel, whichever runtime made it.
#include <elf.h>

#include <cstdio>
#include <cstring>
#include <string>

#include "driver.h"

namespace {

// A loaded code object starts on a page, with its ELF header. ROCr's own kernels have none.
const Elf64_Ehdr *object_around(u64 address) {
  for (u64 page = address & -4096; is_mapped(page); page -= 4096)
    if (!memcmp((void *)page, ELFMAG, SELFMAG)) return (Elf64_Ehdr *)page;
  return nullptr;
}

template <class T>
const T *dynamic_table(const Elf64_Ehdr *object, i64 tag) {
  const char *base = (const char *)object;
  auto *segment = (const Elf64_Phdr *)(base + object->e_phoff);
  while (segment->p_type != PT_DYNAMIC)
    segment++;
  auto *entry = (const Elf64_Dyn *)(base + segment->p_vaddr);
  while (entry->d_tag != tag)
    entry++;
  return (const T *)(base + entry->d_un.d_ptr);
}

} // namespace

void trace(const hsa_kernel_dispatch_packet_t &packet) {
  static const char *path = setting("TRACE");
  const Elf64_Ehdr *object = path ? object_around(packet.kernel_object) : nullptr;
  if (!object) return;
  std::string kernel, environment;
  for (u32 i = 0; i < dynamic_table<u32>(object, DT_HASH)[1]; i++) {
    const Elf64_Sym &symbol = dynamic_table<Elf64_Sym>(object, DT_SYMTAB)[i];
    const std::string name = dynamic_table<char>(object, DT_STRTAB) + symbol.st_name;
    const u64 address = (u64)object + symbol.st_value;
    if (address == packet.kernel_object) kernel = name.substr(0, name.rfind(".kd"));
    for (u64 word = 0; name == "__omp_rtl_device_environment" && word < symbol.st_size / 4; word++)
      environment += (word ? ", " : "") + std::to_string(((u32 *)address)[word]);
  }
  if (kernel.empty() || !kernel.find("__amd_rocclr_")) return; // HIP's own copies and fills.
  FILE *file = fopen(path, "a");
  if (!file) fatal("cannot write %s", path);
  fprintf(file,
          R"({"kernel": "%s", "items": [%u, %u, %u], "group_size": [%u, %u, %u], )"
          R"("group_memory": %u, "stack": %u, "environment": [%s]})"
          "\n",
          kernel.c_str(), packet.grid_size_x, packet.grid_size_y, packet.grid_size_z,
          packet.workgroup_size_x, packet.workgroup_size_y, packet.workgroup_size_z,
          packet.group_segment_size, packet.private_segment_size, environment.c_str());
  fclose(file);
}
