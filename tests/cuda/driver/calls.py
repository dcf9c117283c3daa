"""How a Python function becomes one of the driver's, and how it reaches its caller's memory."""

import ctypes
import inspect
import json
import struct
import types

from tests.cuda.driver.machine import INVALID_VALUE, Failure, setting

FUNCTIONS = {}
state = types.SimpleNamespace(gpus=[], version=int(setting("VERSION", "13000")))


def export(*names, needs="context"):
    """`needs` is "nothing", "init", or "context", which then is the first argument.

    A parameter that is annotated `int` has 32 bits, and the others have 64.
    """

    def register(function):
        parameters = list(inspect.signature(function).parameters.values())[needs == "context" :]
        masks = [(1 << (32 if p.annotation is int else 64)) - 1 for p in parameters]
        FUNCTIONS.update(dict.fromkeys(names, (function, needs, masks)))
        return function

    return register


def require(condition, status=INVALID_VALUE):
    if not condition:
        raise Failure(status)


def put(address, code, *values):
    require(address)
    data = struct.pack(code, *values)
    ctypes.memmove(address, data, len(data))


def get(address, code):
    require(address)
    return struct.unpack(code, ctypes.string_at(address, struct.calcsize(code)))


def text_at(address):
    require(address)
    return ctypes.string_at(address).decode()


def trace(**fields):
    """Note what a client did, for comparing two of them."""
    if path := setting("TRACE", ""):
        with open(path, "a") as file:
            print(json.dumps(fields), file=file)
