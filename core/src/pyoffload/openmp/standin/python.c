/* Uses the program's own interpreter if it is one, and otherwise embeds that of `pyoffload run`.
   Only the stable ABI is called, by name, so one build serves every Python version. */
#include "standin.h"

#include <dlfcn.h>
#include <errno.h>
#include <locale.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <wchar.h>

/* Importing _signal takes SIGINT, so it is done now, where that can be undone. We make few cycles,
   and looking for them as often as Python would slows start-up and large mappers. */
static const char EMBEDDED_START[] =
    "import _signal, gc, os, sys\n"
    "gc.set_threshold(50000)\n"
    "sys.path[:] = os.environ['PYOFFLOAD_RUN_PATH'].split(os.pathsep)\n"
    "import pyoffload.openmp._process\n"
    "pyoffload.openmp._process.start_embedded()\n";

static const char HOSTED_START[] = "__import__('importlib').import_module("
                                   "'pyoffload.openmp._process').start_hosted()";

static bool embedded;

bool python_is_embedded(void) { return embedded; }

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

static void embed(void) {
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
  if (PYTHON(int, PyRun_SimpleString, const char *)(EMBEDDED_START) != 0)
    die("%s could not start pyoffload, for the reason above; reinstall pyoffload",
        run_setting("PYOFFLOAD_RUN_PYTHON"));
  PYTHON(void *, PyEval_SaveThread, void)();

  sigaction(SIGINT, &interrupt, NULL);
  setlocale(LC_CTYPE, locale);
  free(locale);
}

static void join_running_python(void) {
  int state = PYTHON(int, PyGILState_Ensure, void)();
  if (PYTHON(int, PyRun_SimpleString, const char *)(HOSTED_START) != 0) {
    const char *version = PYTHON(const char *, Py_GetVersion, void)();
    die("%s is a Python interpreter (%.*s) that cannot import pyoffload, for the reason above, "
        "and a process can hold only one Python; install pyoffload for that interpreter "
        "(3.10 or later), or run the script with the one that has it",
        program_invocation_name, (int)strcspn(version, " "), version);
  }
  PYTHON(void, PyGILState_Release, int)(state);
}

void start_python(void) {
  if (!dlsym(RTLD_DEFAULT, "Py_IsInitialized"))
    embed();
  else if (PYTHON(int, Py_IsInitialized, void)())
    join_running_python();
  else
    die("%s holds a Python of its own that is not running, and a process can hold only one; "
        "offload between Py_Initialize and Py_Finalize",
        program_invocation_name);
}
