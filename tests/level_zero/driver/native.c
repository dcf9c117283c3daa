/* The native binary: an Intel graphics ELF with the module's symbols. In place of machine code it
 * holds the SPIR-V, and a stamp that ties it to one kind of device and reveals damage. */
#include "driver.h"

#include <elf.h>
#include <stddef.h>

enum { INTEL_GRAPHICS_MACHINE = 205 };
enum { NO_SECTION, STAMP, SPIRV, TEXT, DATA, SYMBOLS, STRINGS, SECTION_COUNT };

struct stamp {
  uint64_t checksum; /* of the whole file but this field */
  uint32_t device_id, driver_version, options, unused;
};

/* The file is this, the SPIR-V, the symbols and the strings. */
struct front {
  Elf64_Ehdr header;
  Elf64_Shdr sections[SECTION_COUNT];
  struct stamp stamp;
};

static uint64_t checksum(const uint8_t *bytes, size_t size) {
  uint64_t hash = 0xcbf29ce484222325; /* FNV-1a */
  for (size_t i = 0; i < size; i++)
    if (i - offsetof(struct front, stamp.checksum) >= sizeof hash)
      hash = (hash ^ bytes[i]) * 0x100000001b3;
  return hash;
}

static uint32_t driver_version(const struct device *device) {
  return ((const struct driver *)device->object.parent)->version;
}

static uint32_t add_string(FILE *strings, const char *text) {
  uint32_t offset = ftell(strings);
  fwrite(text, strlen(text) + 1, 1, strings);
  return offset;
}

static Elf64_Sym describe_symbol(const struct symbol *symbol, Elf64_Shdr *sections, FILE *strings) {
  bool is_variable = symbol->type == VARIABLE;
  Elf64_Sym entry = {
      .st_name = add_string(strings, symbol->name),
      .st_info = ELF64_ST_INFO(symbol->type == KERNEL ? STB_LOCAL : STB_GLOBAL,
                               is_variable ? STT_OBJECT : STT_FUNC),
  };
  if (symbol->linkage == EXPORTED) {
    entry.st_shndx = is_variable ? DATA : TEXT;
    entry.st_size = is_variable ? symbol->size : 1;
    entry.st_value = sections[entry.st_shndx].sh_size;
    sections[entry.st_shndx].sh_size += entry.st_size;
  }
  return entry;
}

/* Kernels are local symbols, as in a GPU's binary, and ELF lists those first. */
static void write_symbols(const struct module *module, Elf64_Shdr *sections, FILE *out,
                          FILE *strings) {
  fwrite(&(Elf64_Sym){0}, sizeof(Elf64_Sym), 1, out);
  sections[SYMBOLS].sh_info = 1;
  FOR_EACH_SYMBOL(module->spirv, symbol) {
    if (symbol->linkage == EXPORTED && !find_export(module, symbol->type, symbol->name)) continue;
    if (symbol->linkage == INTERNAL || (symbol->type != KERNEL && getenv("SOFTWARE_ZE_STRIP")))
      continue;
    Elf64_Sym entry = describe_symbol(symbol, sections, strings);
    fwrite(&entry, sizeof entry, 1, out);
    sections[SYMBOLS].sh_info += symbol->type == KERNEL;
  }
}

void *write_native(const struct module *module, size_t *size) {
  char *bytes, *text;
  size_t text_size, spirv_size = module->spirv->word_count * sizeof(uint32_t);
  FILE *out = open_memstream(&bytes, size), *strings = open_memstream(&text, &text_size);
  struct front front = {
      .header = {.e_ident = {ELFMAG0, 'E', 'L', 'F', ELFCLASS64, ELFDATA2LSB, EV_CURRENT},
                 .e_type = ET_REL,
                 .e_machine = INTEL_GRAPHICS_MACHINE,
                 .e_version = EV_CURRENT,
                 .e_ehsize = sizeof(Elf64_Ehdr),
                 .e_shoff = offsetof(struct front, sections),
                 .e_shentsize = sizeof(Elf64_Shdr),
                 .e_shnum = SECTION_COUNT,
                 .e_shstrndx = STRINGS},
      .sections = {[STAMP] = {.sh_type = SHT_PROGBITS,
                              .sh_offset = offsetof(struct front, stamp),
                              .sh_size = sizeof(struct stamp)},
                   [SPIRV] = {.sh_type = SHT_PROGBITS,
                              .sh_offset = sizeof front,
                              .sh_size = spirv_size},
                   [TEXT] = {.sh_type = SHT_NOBITS, .sh_flags = SHF_ALLOC | SHF_EXECINSTR},
                   [DATA] = {.sh_type = SHT_NOBITS, .sh_flags = SHF_ALLOC | SHF_WRITE},
                   [SYMBOLS] = {.sh_type = SHT_SYMTAB,
                                .sh_link = STRINGS,
                                .sh_addralign = 8,
                                .sh_entsize = sizeof(Elf64_Sym)},
                   [STRINGS] = {.sh_type = SHT_STRTAB}},
      .stamp = {.device_id = module->device->id,
                .driver_version = driver_version(module->device),
                .options = module->options},
  };
  static const char *const names[SECTION_COUNT] = {"",     ".stamp",  ".spv",   ".text",
                                                   ".bss", ".symtab", ".strtab"};
  Elf64_Shdr *sections = front.sections;
  for (int i = 0; i < SECTION_COUNT; i++)
    sections[i].sh_name = add_string(strings, names[i]);

  fwrite(&front, sizeof front, 1, out);
  fwrite(module->spirv->words, spirv_size, 1, out);
  while (ftell(out) % sections[SYMBOLS].sh_addralign)
    fputc(0, out);
  sections[SYMBOLS].sh_offset = ftell(out);
  write_symbols(module, sections, out, strings);
  fclose(strings);
  sections[SYMBOLS].sh_size = ftell(out) - sections[SYMBOLS].sh_offset;
  sections[STRINGS].sh_offset = ftell(out);
  sections[STRINGS].sh_size = text_size;
  fwrite(text, text_size, 1, out);
  free(text);
  fclose(out);

  struct front *written = memcpy(bytes, &front, sizeof front);
  written->stamp.checksum = checksum((uint8_t *)bytes, *size);
  return bytes;
}

const void *read_native(const uint8_t *bytes, size_t *size, const struct device *device,
                        uint32_t *options, FILE *log) {
  struct front front = {0};
  if (*size >= sizeof front) memcpy(&front, bytes, sizeof front);
  if (front.stamp.checksum != checksum(bytes, *size)) {
    fputs("error: the native binary is damaged, or is not from this driver\n", log);
    return NULL;
  }
  if (front.stamp.device_id != device->id || front.stamp.driver_version != driver_version(device)) {
    fprintf(log, "error: the native binary is for device %#x and driver %#x\n",
            front.stamp.device_id, front.stamp.driver_version);
    return NULL;
  }
  *options = front.stamp.options;
  *size = front.sections[SPIRV].sh_size;
  return bytes + sizeof front;
}
