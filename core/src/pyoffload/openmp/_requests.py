"""Which function answers each request that the stand-in forwards."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

from pyoffload.openmp import _constructs, _routines

Handler = Callable[..., int | None]

CONSTRUCTS: dict[str, Handler] = {
    "relayed launch": _constructs.relayed_launch,
    "target": _constructs.target,
    "target enter data": _constructs.enter_data,
    "target exit data": _constructs.exit_data,
    "target update": _constructs.update,
    "unknown kernel arguments": _constructs.unknown_kernel_arguments,
}
"""These take the session, the program's return address, and the stand-in's words."""

ROUTINES: dict[str, Handler] = {
    "__tgt_print_device_info": _routines.print_device_info,
    "__tgt_set_info_flag": _routines.set_info_flag,
    "llvm_omp_target_alloc_device": partial(_routines.allocate, "device"),
    "llvm_omp_target_alloc_host": partial(_routines.allocate, "host"),
    "llvm_omp_target_alloc_shared": partial(_routines.allocate, "shared"),
    "llvm_omp_target_lock_mem": _routines.lock,
    "llvm_omp_target_unlock_mem": _routines.unlock,
    "omp_get_device_from_uid": _routines.device_from_uid,
    "omp_get_mapped_ptr": _routines.mapped_pointer,
    "omp_get_uid_from_device": _routines.uid_from_device,
    "omp_target_alloc": partial(_routines.allocate, "device"),
    "omp_target_associate_ptr": _routines.associate,
    "omp_target_disassociate_ptr": _routines.disassociate,
    "omp_target_free": _routines.free,
    "omp_target_is_accessible": _routines.is_accessible,
    "omp_target_is_present": _routines.is_present,
    "omp_target_memcpy": _routines.memcpy,
    "omp_target_memcpy_rect": _routines.memcpy_rect,
    "omp_target_memset": _routines.memset,
    "ompx_dump_mapping_tables": _routines.dump_mapping_tables,
    "unknown entry point": _routines.unknown_entry_point,
}
"""These take the session and the stand-in's words."""
