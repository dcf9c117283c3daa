"""The warning for a copy or an unmap that does not wait for another queue. Others are errors here."""

import threading
import time

import numpy as np
import pytest

import pyoffload
import pyoffload_host
from pyoffload.errors import OffloadWarning
from tests.support.sources import SHARED, compile_c, line_of
from tests.support.tools import ROOT


@pytest.fixture(scope="module")
def image(tmp_path_factory):
    source = ROOT / "examples" / "saxpy" / "saxpy.c"
    output = tmp_path_factory.mktemp("saxpy") / "saxpy.so"
    return compile_c(output, *SHARED, f"-I{pyoffload_host.include_dir()}", source)


@pytest.fixture
def device():
    with pyoffload.Runtime(simulate="host,host", strict=True) as runtime:
        yield runtime.devices[0]
