"""What the tests of the GPU backends share, whichever software driver they run on."""

import argparse
import os
import re
import subprocess
import sys

import numpy as np
import pytest

from tests.support import tools
from tests.support.processes import pytest_session


def run_command(parser, environment):
    """Become the command that follows the parser's options, in `environment(**options)`."""
    parser.add_argument("command", nargs=argparse.REMAINDER)
    options = vars(parser.parse_args())
    command = options.pop("command")
    command = command[command[:1] == ["--"] :]
    if not command:
        parser.error("name a command to run")
    try:
        variables = environment(**{k: v for k, v in options.items() if v is not None})
    except (pytest.skip.Exception, pytest.fail.Exception) as absent:
        sys.exit(f"the software driver {absent.msg}; .ci/install-tools installs it")
    try:
        os.execvpe(command[0], command, {**os.environ, **variables})
    except OSError as error:
        sys.exit(f"cannot run {command[0]}: {error.strerror}")


def run_checks(file, env):
    """Run a file of tests in a process that has the driver, and pass on its outcome."""
    done = pytest_session("-q", "-rs", file, cwd=tools.ROOT, env=env)
    assert done.returncode == 0, done.stdout + done.stderr
    if "SKIPPED" in done.stdout:
        pytest.skip(done.stdout[done.stdout.index("SKIPPED") :].splitlines()[0])


def use_everything(device, other, library):
    """Use each part of a backend once. `library` has the conformance kernels."""
    churn, state = library.kernel("conform_churn", device), np.ones(1, np.uint32)
    buffers = [device.allocate(8, kind) for kind in ("device", "host", "shared")]
    for pattern in b"a", b"ab", b"abcd":
        device.fill(buffers[0], pattern)
    device.copy(other.allocate(8), buffers[0])
    library.symbol("conform_counter", device).read()
    with device.lock(state), device.queue() as first, device.map(tofrom=state):
        with device.queue(handle=first.handle) as second:
            start = first.record()
            churn.launch(state, 3, 1, groups=1, group_size=1, queue=first)
            second.wait(first)
            end = second.record()
        end.seconds_since(start)
        churn.launch(state, 3, 1, groups=1, group_size=1)
    return int(state[0])


def assertions(declarations, older_on_purpose=()):
    """Yield C that compiles after a vendor's header only if `declarations` agree with it."""
    for name, value in re.findall(r"\b((?:CU|hip|HIP)\w+) = (\d+)", declarations):
        yield f'_Static_assert((long){name} == {value}, "{name}");'
    yield from re.findall(r"typedef (?!enum)[^;{]+;", declarations)  # C allows only the same again.
    for members, name in re.findall(r"typedef struct (\{.*?\}) (\w+);", declarations, re.S):
        ours = f"struct our_{name}"
        yield f'{ours} {members};\n_Static_assert(sizeof({ours}) == sizeof({name}), "{name}");'
        for member in re.findall(r" ([a-z]\w*)(?:\[\d+\])?;", members):
            for measure in "__builtin_offsetof({}, {})", "sizeof((({} *)0)->{})":
                both = (measure.format(type_, member) for type_ in (ours, name))
                yield f'_Static_assert({" == ".join(both)}, "{member}");'
    prototypes = r"^(CUresult |hipError_t |const char \*)(\w+)\(([^)]*)\);"
    for result, name, parameters in re.findall(prototypes, declarations, re.M):
        if name not in older_on_purpose:
            yield f"#ifdef {name}\n#error {name} has a newer version\n#endif"
        yield f"{result}(*check_{name})({parameters}) = {name};"


def compiler_complaints(lines, *flags):
    command = [tools.require("gcc"), "-Werror", "-fsyntax-only", *flags, "-x", "c", "-"]
    return subprocess.run(command, input="\n".join(lines), capture_output=True, text=True).stderr
