/* Uses the program's own interpreter if it is one, and otherwise embeds that of `pyoffload run`.
   Only the stable ABI is called, by name, so one build serves every Python version. */
#include "embedding.h"

#include <dlfcn.h>
#include <errno.h>
#include <link.h>
#include <locale.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>
#include <wchar.h>

/* Importing _signal takes SIGINT, so it is done now, where that can be undone. We make few cycles,
   and looking for them as often as Python would slows start-up and large mappers. */
static const char EMBEDDED_START[] =
    "import _signal, gc, os, sys\n"
    "gc.set_threshold(50000)\n"
    "sys.path[:] = os.environ['PYOFFLOAD_RUN_PATH'].split(os.pathsep)\n"
    "import pyoffload._embedding.process\n"
    "pyoffload._embedding.process.start_embedded()\n";

static bool embedded;
static char **settings;

void pyoffload_keep_settings(char **variables) { settings = variables; }

bool pyoffload_has_embedded_python(void) { return embedded; }

void pyoffload_refuse_second_python(void) {
  die("%s loads or starts a libpython of its own, but pyoffload has run one here since the first "
      "offload call, and a process can hold only one Python; call Py_Initialize before that call, "
      "with a Python that has pyoffload installed",
      program_invocation_name);
}

static int protection_at(const ElfW(Ehdr) * library, uintptr_t offset) {
  const ElfW(Phdr) *segments = (const void *)((const char *)library + library->e_phoff);
  for (const ElfW(Phdr) *at = segments; at < segments + library->e_phnum; at++)
    if (at->p_type == PT_LOAD && offset - at->p_vaddr < at->p_memsz)
      return PROT_READ | (at->p_flags & PF_W ? PROT_WRITE : 0) |
             (at->p_flags & PF_X ? PROT_EXEC : 0);
  return PROT_READ;
}

/* Py_Initialize would find Python running, and return without the GIL that its caller counts on.
   A program can get the function from dlsym with libpython's handle, which no preload comes before,
   so the refusal is entered in libpython's own symbol table. */
static void refuse_later_calls_of(const char *name) {
  Dl_info library;
  ElfW(Sym) * symbol;
  void *function = dlsym(RTLD_DEFAULT, name);
  if (!function || !dladdr1(function, &library, (void **)&symbol, RTLD_DL_SYMENT) || !symbol)
    return;
  const uintptr_t base = WORD(library.dli_fbase), field = WORD(&symbol->st_value);
  const int protection = protection_at(library.dli_fbase, field - base);
  void *page = POINTER(field - field % getpagesize());
  if (mprotect(page, 1, protection | PROT_WRITE) != 0) return;
  symbol->st_value = (uintptr_t)pyoffload_refuse_second_python - base;
  mprotect(page, 1, protection);
}

static void *python_function(const char *name) {
  void *function = dlsym(RTLD_DEFAULT, name);
  if (!function) die("this Python lacks %s; pyoffload needs CPython 3.10 or later", name);
  return function;
}
#define PYTHON(result, name, ...) ((result(*)(__VA_ARGS__))python_function(#name))

static const char *run_setting(const char *name) {
  const char *value = getenv(name);
  if (!value)
    die("%s is not set, so there is no Python to offload through; start the program with "
        "`pyoffload run`, and let it keep the PYOFFLOAD_RUN_ variables",
        name);
  return value;
}

static void load_libpython(void) {
  const char *path = run_setting("PYOFFLOAD_RUN_LIBPYTHON");
  /* Global, because extension modules do not link to it. */
  if (dlopen(path, RTLD_LAZY | RTLD_GLOBAL)) return;
  const char *name = basename(path), *suffix = strstr(name, ".so");
  int stem = suffix ? (int)(suffix - name) : (int)strlen(name);
  die("%s has no shared libpython to embed in the program (%s); install it (Debian and Ubuntu: "
      "apt install %.*s; conda: conda install libpython), or use a Python built with "
      "--enable-shared",
      run_setting("PYOFFLOAD_RUN_PYTHON"), dlerror(), stem, name);
}

static wchar_t *decoded_setting(const char *name) {
  return PYTHON(wchar_t *, Py_DecodeLocale, const char *, size_t *)(run_setting(name), NULL);
}

static void embed(const char *start) {
  load_libpython();
  embedded = true;

  /* Python would keep the locale and SIGINT for itself, and they are the program's. */
  char *locale = strdup(setlocale(LC_CTYPE, NULL));
  struct sigaction interrupt;
  sigaction(SIGINT, NULL, &interrupt);

  setlocale(LC_CTYPE, "");
  PYTHON(void, Py_SetProgramName, wchar_t *)(decoded_setting("PYOFFLOAD_RUN_PYTHON"));
  if (getenv("PYTHONHOME")) /* It may be meant for another Python. */
    PYTHON(void, Py_SetPythonHome, wchar_t *)(decoded_setting("PYOFFLOAD_RUN_PYTHONHOME"));
  PYTHON(void, Py_InitializeEx, int)(0);
  int (*run)(const char *) = PYTHON(int, PyRun_SimpleString, const char *);
  if (run(EMBEDDED_START) != 0 || run(start) != 0)
    die("%s could not start pyoffload, for the reason above; reinstall pyoffload",
        run_setting("PYOFFLOAD_RUN_PYTHON"));
  PYTHON(void *, PyEval_SaveThread, void)();
  const char *starters[] = {"Py_Initialize", "Py_InitializeEx", "Py_InitializeFromConfig",
                            "Py_Main", "Py_BytesMain"};
  for (size_t i = 0; i < LENGTH(starters); i++)
    refuse_later_calls_of(starters[i]);

  sigaction(SIGINT, &interrupt, NULL);
  setlocale(LC_CTYPE, locale);
  free(locale);
}

static void join_running_python(const char *start) {
  int state = PYTHON(int, PyGILState_Ensure, void)();
  if (PYTHON(int, PyRun_SimpleString, const char *)(start) != 0) {
    const char *version = PYTHON(const char *, Py_GetVersion, void)();
    die("%s is a Python interpreter (%.*s) that cannot import pyoffload, for the reason above, "
        "and a process can hold only one Python; install pyoffload for that interpreter "
        "(3.10 or later), or run the script with the one that has it",
        program_invocation_name, (int)strcspn(version, " "), version);
  }
  PYTHON(void, PyGILState_Release, int)(state);
}

static int find_libpython(struct dl_phdr_info *library, size_t size, void *found) {
  (void)size;
  if (strncmp(basename(library->dlpi_name), "libpython", strlen("libpython"))) return 0;
  *(const char **)found = library->dlpi_name;
  return 1;
}

static void find_or_embed(const char *start) {
  static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER; /* Two frontends may start at once. */
  /* The program may have opened its libpython with RTLD_LOCAL. */
  const char *own = NULL;
  if (dl_iterate_phdr(find_libpython, &own)) dlopen(own, RTLD_LAZY | RTLD_NOLOAD | RTLD_GLOBAL);
  pthread_mutex_lock(&lock);
  const bool is_first = !dlsym(RTLD_DEFAULT, "Py_IsInitialized");
  if (is_first) embed(start);
  pthread_mutex_unlock(&lock);
  if (is_first) return;
  if (PYTHON(int, Py_IsInitialized, void)())
    join_running_python(start);
  else
    die("%s holds a Python of its own that is not running, and a process can hold only one; "
        "offload between Py_Initialize and Py_Finalize",
        program_invocation_name);
}

/* A program that has cleared its environment gets our variables back, until Python has a copy. */
void start_python(const char *module) {
  char start[128];
  snprintf(start, sizeof start, "__import__('importlib').import_module('%s').start()", module);
  char **lent = getenv("PYOFFLOAD_RUN_PYTHON") ? NULL : settings;
  for (char **variable = lent; variable && *variable; variable++)
    putenv(*variable);
  find_or_embed(start);
  for (char **variable = lent; variable && *variable; variable++) {
    char *name = strndup(*variable, strcspn(*variable, "="));
    if (name) unsetenv(name);
    free(name);
  }
}
