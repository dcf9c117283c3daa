"""Which images a Level Zero GPU can run."""

from __future__ import annotations

import dataclasses
import re

from pyoffload.rtl import Image, Verdict
from pyoffload_level_zero._formats import spirv
from pyoffload_level_zero._formats.native import Native
from pyoffload_level_zero._formats.spirv import Requirements
from pyoffload_level_zero._gpus import (
    COMPILE_WITH,
    OPTIONAL_CAPABILITIES,
    Gpu,
    dotted,
)

# What needs no compiling comes first; what the driver may yet refuse comes last.
_EXACT, _COMPATIBLE, _PORTABLE, _REBUILT, _UNLABELLED = (4,), (3,), (2,), (1,), (0,)

_REMEDIES = {
    spirv.FLOAT64: "use float in place of double (OpenCL C: -cl-single-precision-constant), or "
    "keep such kernels apart with -fsycl-device-code-split=per_kernel",
    spirv.FLOAT16: "use float in place of half",
    spirv.INT64_ATOMICS: "use 32-bit atomics",
    spirv.IMAGE_BASIC: "use buffers in place of images",
}


_OPENMP_RUNTIME = ("__kmpc_", "__llvm_omp_", "omp_", "ompx_")
# Reserved names, LLVM's intrinsics and Intel's own functions come from the driver's compiler.
_BUILT_IN = re.compile(r"(_ZN?\d+)?(__|\w+\.|printf|intel_)")
_INTELS_OPENMP = "__omp_offloading_entries_table"
_MOST_NAMES = 4


def check_image(image: Image) -> Verdict:
    if image.kind == "bitcode":
        if image.link_input:
            return Verdict.accept("linking turns this bitcode into SPIR-V")
        return Verdict.refuse(
            "Level Zero takes SPIR-V, not bitcode", remedy="build without -emit-llvm"
        )
    if isinstance(image.details, Native):
        return Verdict.accept("it is native code for an Intel GPU")
    return _check_dialect(_requirements(image))


def check_device(image: Image, gpu: Gpu) -> Verdict | None:
    if isinstance(image.details, Native):
        verdict, needs = _check_native(image.details, gpu), image.details.source
    elif image.kind == "spirv":
        verdict = _check_spirv(needs := _requirements(image), gpu)
    else:
        return None
    return (
        _with_linkage(verdict, needs)
        if verdict.accepted and needs and not image.link_input
        else verdict
    )


def can_rebuild(native: Native, gpu: Gpu) -> bool:
    return native.source is not None and _check_source(native.source, gpu).accepted


def must_rebuild(native: Native, gpu: Gpu) -> bool:
    """Return whether `gpu` takes the SPIR-V inside a native image, and not its code."""
    return _check_native(native, gpu).rank == _REBUILT


def _requirements(image: Image) -> Requirements:
    """Another plugin that runs SPIR-V may have been the one to identify the image."""
    known = image.details
    return known if isinstance(known, Requirements) else spirv.Spirv(image.data).requirements


def _with_linkage(verdict: Verdict, needs: Requirements) -> Verdict:
    if calls := sorted(name for name in needs.imports if name.startswith(_OPENMP_RUNTIME)):
        more = f" and {len(calls) - _MOST_NAMES} more" if len(calls) > _MOST_NAMES else ""
        return Verdict.refuse(
            f"it imports {', '.join(calls[:_MOST_NAMES])}{more} from OpenMP's device runtime, "
            "which nothing provides",
            remedy="link libomptarget-spirv.bc into it, write its regions with ompx_bare, or "
            "build with icx",
        )
    # Intel's OpenMP compiler imports OpenCL C's own functions, by their mangled names.
    opencl = "_Z" if _INTELS_OPENMP in needs.exports else ()
    imports = (n for n in needs.imports if not (_BUILT_IN.match(n) or n.startswith(opencl)))
    return dataclasses.replace(verdict, imports=frozenset(imports), exports=needs.exports)


def _check_dialect(needs: Requirements) -> Verdict:
    if spirv.KERNEL not in needs.capabilities:
        return Verdict.refuse(
            "it is Shader SPIR-V, for Vulkan or OpenGL, and Level Zero needs the Kernel capability",
            remedy=f"build with {COMPILE_WITH}",
        )
    if needs.arch != "spirv64":
        addressing = "32-bit" if needs.arch == "spirv32" else needs.arch
        return Verdict.refuse(
            f"it has {addressing} addressing, and Level Zero needs 64-bit",
            remedy="build with --target=spirv64",
        )
    if not needs.opencl_memory_model:
        return Verdict.refuse(
            "it does not use the OpenCL memory model", remedy="build with --target=spirv64"
        )
    return Verdict.accept("it is 64-bit Kernel SPIR-V")


def _check_spirv(needs: Requirements, gpu: Gpu) -> Verdict:
    version, newest = dotted(needs.version), dotted(gpu.spirv_version)
    if not any(gpu.spirv_version):
        return Verdict.refuse(f"{gpu.arch} takes no SPIR-V", remedy="build native code with ocloc")
    if needs.version > gpu.spirv_version:
        return Verdict.refuse(
            f"it is SPIR-V {version}, and {gpu.arch} takes up to {newest}",
            remedy=f"build with --target=spirv64v{newest} (llvm-spirv: "
            f"--spirv-max-version={newest}), or update the driver",
        )
    if lacking := sorted(needs.capabilities & gpu.lacks):
        names = " and ".join(OPTIONAL_CAPABILITIES[each] for each in lacking)
        return Verdict.refuse(
            f"it needs {names}, which {gpu.arch} lacks",
            remedy="; ".join(_REMEDIES[each] for each in lacking),
        )
    return Verdict.accept(f"the driver compiles SPIR-V {version} for {gpu.arch}", rank=_PORTABLE)


def _check_native(native: Native, gpu: Gpu) -> Verdict:
    if rank := _rank_of_code(native, gpu):
        relation = "" if native.arch == gpu.arch else f", which {gpu.arch} also runs"
        return Verdict.accept(f"it is compiled for {native.arch}{relation}", rank=rank)
    recorded = bool(native.ip_version or native.family)
    comparable = gpu.ip_version if native.ip_version else gpu.model
    if gpu.open and not (recorded and comparable):
        return Verdict.accept("only the driver can tell which GPU it is for", rank=_UNLABELLED)
    if native.ip_version and gpu.ip_version:
        cause = (
            f"it is compiled for {native.arch} ({dotted(native.ip_version)}), "
            f"not {gpu.arch} ({dotted(gpu.ip_version)})"
        )
    elif recorded:
        cause = f"it is compiled for {native.arch}, not {gpu.arch}"
    else:
        cause = "it does not say which GPU it is compiled for"
    if native.source is None:
        device = gpu.model.arch if gpu.model else gpu.arch
        return Verdict.refuse(
            cause,
            remedy=f"build with ocloc -device {device} (DPC++: -fsycl-targets=spir64_gen "
            f"-Xs '-device {device}'), or add SPIR-V with -fsycl-targets=spir64",
        )
    verdict = _check_source(native.source, gpu)
    if verdict.accepted:
        reason = f"{cause}, but holds SPIR-V to rebuild it from"
        return Verdict.accept(reason, rank=_REBUILT, jit=True)
    return Verdict.refuse(
        f"{cause}, and its SPIR-V is refused too: {verdict.reason}", remedy=verdict.remedy
    )


def _check_source(source: Requirements, gpu: Gpu) -> Verdict:
    verdict = _check_dialect(source)
    return _check_spirv(source, gpu) if verdict.accepted else verdict


def _rank_of_code(native: Native, gpu: Gpu) -> tuple[int] | None:
    """Follow the driver: the IP version decides, and without one the product family."""
    if native.ip_version is None:
        return _COMPATIBLE if gpu.model and native.family == gpu.model.family else None
    if native.ip_version == gpu.ip_version:
        return _EXACT
    model = gpu.model
    if model and gpu.ip_version == model.ip_version and native.ip_version in model.also_runs:
        return _COMPATIBLE
    return None
