"""A kernel: its parameters, its limits and its launch."""

from __future__ import annotations

import dataclasses
import functools
import threading
import warnings
from collections.abc import Container, Sequence
from typing import Any

from pyoffload.errors import ArgumentError, BackendError, OffloadWarning
from pyoffload.rtl import Convention, EntryPoint, Launch, Parameter
from pyoffload_level_zero._debug import KERNEL
from pyoffload_level_zero._driver.api import ffi, structure, undone_on_failure, ze
from pyoffload_level_zero._driver.commands import Append
from pyoffload_level_zero._driver.hardware import Hardware, Triple
from pyoffload_level_zero._driver.intel_openmp import KernelInfo
from pyoffload_level_zero._formats.spirv import KernelParameter

OPENMP_PREFIX = "__omp_offloading_"
# OpenMP's implicit argument when it points nowhere. Drivers refuse it, so it becomes null.
_NO_ENVIRONMENT = 2**64 - 1
_DEFAULT_GROUP_SIZE = 256
_LAUNCH_WITH_ARGUMENTS = "zeCommandListAppendLaunchKernelWithArguments"
# Any allocation may hold a pointer to any other.
_ALL_MEMORY = (
    ze.ZE_KERNEL_INDIRECT_ACCESS_FLAG_HOST
    | ze.ZE_KERNEL_INDIRECT_ACCESS_FLAG_DEVICE
    | ze.ZE_KERNEL_INDIRECT_ACCESS_FLAG_SHARED
)


class Kernel:
    def __init__(
        self,
        hardware: Hardware,
        module: Any,
        name: str,
        declared: list[KernelParameter] | None,
        local: Container[int],
        intel: KernelInfo | None,
    ) -> None:
        """`declared` comes from SPIR-V. Without it, only the `local` pointers are known."""
        self._hardware = hardware
        self._api = api = hardware.driver.api
        self._name = name
        self._intel = intel
        self._convention: Convention = "openmp" if name.startswith(OPENMP_PREFIX) else "grid"
        # The handle holds the arguments until the launch is appended.
        self._lock = threading.Lock()
        c_name = ffi.new("char[]", name.encode())
        description = structure("ze_kernel_desc_t", pKernelName=c_name)
        self._handle = api.create("zeKernelCreate", module, description)
        with undone_on_failure(self.close):
            api.call_if_offered("zeKernelSetIndirectAccess", self._handle, _ALL_MEMORY)
            found = structure("ze_kernel_properties_t")
            ask = api.call if declared is None else api.call_if_offered
            ask("zeKernelGetProperties", self._handle, found)
            parameters = self._parameters(found.numKernelArgs, declared, local)
        self._kinds = [parameter.kind for parameter in parameters]
        structures = {i: size for i, size in enumerate(intel.by_value if intel else ()) if size}
        self._refused = [
            i for i, kind in enumerate(self._kinds) if kind == "aggregate" and i not in structures
        ]
        if self._refused:  # No array would do, and the launch is to say that.
            parameters = [parameter._replace(element="") for parameter in parameters]
        self._signature = [
            Parameter("struct", structures[i], p.name) if i in structures else _parameter(p)
            for i, p in enumerate(parameters)
        ]
        self._required_size: Triple = (
            found.requiredGroupSizeX,
            found.requiredGroupSizeY,
            found.requiredGroupSizeZ,
        )
        self._uses_local_memory: bool = found.localMemSize > 0 or "local" in self._kinds
        limit = hardware.max_group_items
        self._max_items: int = min(found.maxSubgroupSize * found.maxNumSubgroups or limit, limit)
        # That call takes no sizes, so it is safe only where each has been checked.
        self._launches_in_one_call = api.exports(_LAUNCH_WITH_ARGUMENTS) and (
            declared is not None and "local" not in self._kinds
        )

    @property
    def entry_point(self) -> EntryPoint:
        choose_grid = self._choose_grid if self._intel else None
        return EntryPoint(self, self._convention, self._signature, choose_grid=choose_grid)

    def prepare(self, launch: Launch) -> Append:
        """Check `launch` against the kernel, and return the command that runs it."""
        if self._convention == "openmp" and _NO_ENVIRONMENT in launch.values:
            pairs = zip(launch.types, launch.values, strict=True)
            values = [0 if pair == ("P", _NO_ENVIRONMENT) else pair[1] for pair in pairs]
            launch = dataclasses.replace(launch, values=values)
        if self._intel and not (launch.groups[0] and launch.group_size[0]):
            groups, size = self._choose_grid(launch.groups[0], launch.group_size[0], (), 0)
            launch = dataclasses.replace(launch, groups=groups, group_size=size)
        arguments = launch.packed()
        self._check_arguments(launch, arguments)
        groups, group_size = self._geometry(launch)
        if KERNEL.on:
            KERNEL.log(f"launching {self._name}", groups=groups, group_size=group_size)
        launch = dataclasses.replace(launch, groups=groups, group_size=group_size)
        return functools.partial(self._append, launch, arguments)

    def close(self) -> None:
        self._api.call_if_offered("zeKernelDestroy", self._handle)

    def _choose_grid(
        self, teams: int, threads: int, trips: Sequence[int], axis: int
    ) -> tuple[Triple, Triple]:
        assert self._intel
        if self._intel.needs_loops and not trips:
            raise ArgumentError(
                f"{self._name} runs one iteration in each item, so its grid must cover its loops",
                remedy="pass groups and group_size, or call its library with pyoffload.openmp.load",
            )
        widest = min(self._max_items, self._hardware.max_group_size[0])
        return self._intel.grid(teams, threads, trips, axis, widest, self._hardware.compute_units)

    def _parameters(
        self, count: int, declared: list[KernelParameter] | None, local: Container[int]
    ) -> list[KernelParameter]:
        if declared is None:
            size = functools.partial(self._hardware.driver.argument_size, self._handle)
            return [
                KernelParameter("local" if index in local else None, size(index))
                for index in range(count)
            ]
        if count and len(declared) != count:
            raise BackendError(
                f"the driver gives {self._name} {count} parameters, and its SPIR-V {len(declared)}"
            )
        return declared

    def _check_arguments(self, launch: Launch, arguments: Sequence[bytes]) -> None:
        if self._refused:
            raise ArgumentError(
                f"parameter {self._refused[0] + 1} of {self._name} is a structure, "
                "vector, image or sampler, and only numbers and pointers can be passed",
                remedy="make the kernel take a pointer to it",
            )
        if len(arguments) != len(self._signature):
            raise ArgumentError(
                f"{self._name} takes {len(self._signature)} arguments, not {len(arguments)}"
            )
        for index, parameter in enumerate(self._signature):
            if parameter.size not in (None, size := len(arguments[index])):
                raise ArgumentError(
                    f"argument {index + 1} of {self._name} has {size} bytes, "
                    f"and the kernel takes {parameter.size}"
                )
        if "local" in self._kinds:
            sizes = [launch.values[i] for i, kind in enumerate(self._kinds) if kind == "local"]
            if min(sizes) < 1 or sum(sizes) > self._hardware.max_local_memory:
                raise ArgumentError(
                    f"{self._name} cannot have {sizes} bytes of local memory",
                    remedy="for each local pointer pass a size of at least 1, and at most "
                    f"{self._hardware.max_local_memory} in all",
                )

    def _geometry(self, launch: Launch) -> tuple[Triple, Triple]:
        """Return the number of groups and their size. Every item that was asked for runs."""
        groups = _completed(launch.groups, self._hardware.compute_units)
        size = self._group_size(launch.group_size)
        if size != (wanted := _completed(launch.group_size, size[0])):
            if self._uses_local_memory:
                raise ArgumentError(
                    f"{self._name} cannot run in groups of {wanted}, and they cannot be split "
                    "because their items share local memory",
                    remedy=f"use more, smaller groups, such as {size}",
                )
            x, y, z = (
                n * whole // part for n, whole, part in zip(groups, wanted, size, strict=True)
            )
            groups = x, y, z
            warnings.warn(
                f"the group size of {self._name} is clamped from {wanted} to {size}; the same "
                "items run, in more groups, so only their global IDs are as asked",
                OffloadWarning,
                stacklevel=1,
            )
        most = self._hardware.max_groups
        if any(count > limit for count, limit in zip(groups, most, strict=True)):
            raise ArgumentError(
                f"{self._name} cannot run in {groups} groups: the device's limit is {most}",
                remedy="use fewer, larger groups",
            )
        return groups, size

    def _group_size(self, wanted: Triple) -> Triple:
        size = _completed(wanted, _DEFAULT_GROUP_SIZE)
        if all(self._required_size):
            if wanted[0] and size != self._required_size:
                raise ArgumentError(
                    f"{self._name} was compiled for groups of {self._required_size}, not {size}",
                    remedy=f"pass group_size={self._required_size}",
                )
            return self._required_size
        most = self._hardware.max_group_size
        x = _divisor(size[0], min(most[0], self._max_items))
        y = _divisor(size[1], min(most[1], self._max_items // x))
        z = _divisor(size[2], min(most[2], self._max_items // (x * y)))
        return x, y, z

    def _append(
        self, launch: Launch, arguments: Sequence[bytes], commands: Any, *events: object
    ) -> None:
        api, kernel = self._api, self._handle
        values = list(map(ffi.from_buffer, arguments))
        with self._lock:
            if self._launches_in_one_call:
                rest = (launch.groups, launch.group_size, values or ffi.NULL, ffi.NULL, *events)
                if api.call_if_offered(_LAUNCH_WITH_ARGUMENTS, commands, kernel, *rest):
                    return
                self._launches_in_one_call = False
            api.call("zeKernelSetGroupSize", kernel, *launch.group_size)
            for index, value in enumerate(values):
                size, number = len(value), launch.values[index]
                kind = self._kinds[index] or ("pointer" if launch.types[index] == "P" else "int")
                if kind == "local":
                    size, value = int(number), ffi.NULL
                elif kind == "pointer" and not number:
                    value = ffi.NULL  # A driver looks any given value up among its allocations.
                api.call("zeKernelSetArgumentValue", kernel, index, size, value)
            counts = ffi.new("ze_group_count_t *", launch.groups)
            api.call("zeCommandListAppendLaunchKernel", commands, kernel, counts, *events)


def _completed(extent: Triple, default: int) -> Triple:
    """Fill in what OpenMP leaves to the backend."""
    return extent[0] or default, extent[1] or 1, extent[2] or 1


def _divisor(number: int, most: int) -> int:
    """Return the largest divisor of `number` up to `most`."""
    if number <= most:
        return number
    return next(n for n in range(most, 0, -1) if number % n == 0)


def _parameter(declared: KernelParameter) -> Parameter:
    if declared.kind == "aggregate":
        return Parameter(name=declared.name)
    if declared.kind == "local":  # The argument is the number of bytes to point at.
        return Parameter("int", 8, declared.name)
    return Parameter(declared.kind, declared.size, declared.name, element=declared.element)
