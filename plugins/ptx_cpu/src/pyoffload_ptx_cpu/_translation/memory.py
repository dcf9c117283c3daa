"""Translates loads, stores, atomics and the instructions on addresses."""

from __future__ import annotations

from pyoffload_ptx_cpu._ptx.records import BITS, Group, Name, Number, Operand, Variable
from pyoffload_ptx_cpu._translation.emitter import Emitter, c_type
from pyoffload_ptx_cpu._translation.modifiers import match, require
from pyoffload_ptx_cpu._translation.steps import Step

_SPACES = "global|shared|shared::cta|local|const|param|param::entry|param::func"
_SCOPE = "cta|gpu|sys?"
# Hints for caches, which change no result.
_HINTS = (
    "nc? ca|cg|cs|lu|cv|wb|wt? L2::64B|L2::128B|L2::256B? "
    "L1::evict_normal|L1::evict_unchanged|L1::evict_first|L1::evict_last|L1::no_allocate? "
    "L2::evict_normal|L2::evict_first|L2::evict_last?"
)
_MOVED = "|".join(type_ for type_ in BITS if type_ != "pred")
_BASES = {"shared": "(u64)u->shared", "local": "(u64)t->local"}
_CHECKED_AS = {"": "GENERIC", "const": "GLOBAL", "param": "PARAMETERS"}
_WIDEST_CHECK = 4096

_INTEGER_UPDATES = {
    "add": ("s32|u32|s64|u64", "old + x"),
    "min": ("s32|u32|s64|u64", "old < x ? old : x"),
    "max": ("s32|u32|s64|u64", "old > x ? old : x"),
    "inc": ("u32", "old >= x ? 0 : old + 1"),
    "dec": ("u32", "old == 0 || old > x ? x : old - 1"),
    "and": ("b32|b64", "old & x"),
    "or": ("b32|b64", "old | x"),
    "xor": ("b32|b64", "old ^ x"),
    "exch": ("b32|b64", "x"),
    "cas": ("b16|b32|b64", "old == x ? y : old"),
}


def _half_sum(half: str, shift: int) -> str:
    terms = (f"from_{half}({name} >> {shift})" for name in ("old", "x"))
    return f"(u32)to_{half}({' + '.join(terms)}, ROUND_rn) << {shift}"


_FLOAT_SUMS = {
    "f32": "bits_f32(as_f32(old) + as_f32(x))",
    "f64": "bits_f64(as_f64(old) + as_f64(x))",
    **{half: _half_sum(half, 0) for half in ("f16", "bf16")},
    **{f"{half}x2": f"{_half_sum(half, 0)} | {_half_sum(half, 16)}" for half in ("f16", "bf16")},
}
_FLUSHED_SUM = "bits_f32(flush_f32(flush_f32(as_f32(old)) + flush_f32(as_f32(x))))"


def _pointer(e: Emitter, operand: Operand, space: str, size: int, verb: str) -> str:
    """Return a C pointer to the bytes of an access, after any step that checks it."""
    if not (isinstance(operand, Group) and operand.mark == "[" and len(operand.items) == 1):
        raise e.malformed("expected an address in brackets")
    base, space = operand.items[0], space.partition(":")[0]
    offset, variable = 0, None
    if isinstance(base, Name):
        base, offset = Name(base.text), (base.offset + (1 << 63)) % (1 << 64) - (1 << 63)
        found = None if e.declared_register(base) else e.find(base.text)
        variable = found if isinstance(found, Variable) else None
    elif not isinstance(base, Number):
        raise e.malformed("expected a register, a variable or a number as the address")
    if abs(offset) >> 32:
        raise e.malformed("the offset of an address has 32 bits")
    inside = variable is not None and 0 <= offset <= variable.size - size
    if variable and variable in e.locals and space in ("", "param"):
        space = "local"
    elif variable and variable in e.places:
        writable = verb == "read" or not (
            e.function.is_kernel and variable in e.function.parameters
        )
        if space != "param" or not inside or not writable:
            raise e.malformed(f"this access to the parameter {variable.name} is out of its bounds")
        return f"({e.places[variable]} + {offset})"
    elif variable:
        if space not in ("", variable.space):
            raise e.malformed(f"{variable.name} is in .{variable.space}")
        space = variable.space
    elif space == "param" and not e.function.is_kernel:
        space = "local"
    if verb != "read" and space in ("const", "param"):
        raise e.malformed(f".{space} memory cannot be written")
    register = e.declared_register(base)
    if space in _BASES:  # An offset may be negative until the constant is added.
        address = f"{_BASES[space]} + {e.read(base, 's32', wider=True)}"
    else:
        address = e.read(base, "u32" if register and BITS.get(register.type) == 32 else "u64")
    known = (
        variable and inside and space in _BASES and not (offset % size or variable.alignment % size)
    )
    if known or not e.layout.checked:
        return f"((u8 *)({address}) + {offset})"
    return _checked(e, address, space, offset, size, verb)


def _checked(e: Emitter, address: str, space: str, offset: int, size: int, verb: str) -> str:
    """Accesses in a row, at constant offsets from one address, share one check of their span."""
    key, sites = (address, space, size, offset % size), e.layout.sites
    if key in e.open_checks and abs(offset - sites[e.open_checks[key][0]].offset) <= _WIDEST_CHECK:
        leader, step, _ = e.open_checks[key]
    else:
        leader, reads = len(sites), e.pending_reads
        e.open_checks[key] = leader, (step := e.emit("", Step(declares=True))), reads
    e.site(verb, offset, size, leader)
    offsets = [site.offset for site in sites[leader:] if site.leader == leader]
    low, length = min(offsets), max(offsets) - min(offsets) + size
    arguments = f"{leader}, PTX_{_CHECKED_AS.get(space, space.upper())}, {address} + {low}ll"
    step.code = f"u8 *span{leader} = checked(b, t, u, {arguments}, {length}, {size}) - {low};"
    return f"(span{leader} + {offset})"


def load_or_store(e: Emitter) -> None:
    pattern = f"{_SPACES}? v2|v4|v8? weak|volatile|relaxed|acquire|release? mmio? {_SCOPE} {_HINTS}"
    space, vector, order, *_, type_ = require(e, pattern, _MOVED)
    storing = e.instruction.opcode == "st"
    values, address = e.operands(2)[:: -1 if storing else 1]
    count, unit, held = int(vector[1]) if vector else 1, BITS[type_] // 8, c_type(type_)
    size, elements = count * unit, e.elements(values, count)
    strong = order not in ("", "weak") or "cv" in e.instruction.modifiers
    strong &= not space.startswith(("local", "param"))  # No other thread sees these.
    if size > (16 if strong else 32):
        raise e.unsupported()
    # Other threads get to run, which ends a spin on this address, and keeps a warp in step.
    if strong:
        e.pause("YIELD")
    code = f"u8 *at = {_pointer(e, address, space, size, 'wrote' if storing else 'read')}; "
    places = [f"AT({held}, {'whole' if strong else 'at'} + {i * unit})" for i in range(count)]
    if strong:
        code += f"u8 whole[{size}] __attribute__((aligned(16))); "
    if storing:
        for place, element in zip(places, elements, strict=True):
            code += f"{place} = {e.read(element, type_, wider=True)}; "
        code += f"STORE_WHOLE({size}, at, whole);" * strong
    else:
        code += f"LOAD_WHOLE({size}, whole, at); " * strong
        for place, element in zip(places, elements, strict=True):
            code += e.write(element, type_, place, wider=True)
    e.emit(code)


def atomic(e: Emitter) -> None:
    """atom, and red, which has no result."""
    pattern = f"global|shared|shared::cta? {'|'.join(_INTEGER_UPDATES)} noftz? "
    pattern += f"relaxed|acquire|release|acq_rel? {_SCOPE}"
    space, operation, *_, type_ = require(e, pattern, _MOVED)
    types, update = _INTEGER_UPDATES[operation]
    if operation == "add" and type_ in _FLOAT_SUMS:
        update = _FLOAT_SUMS[type_]
        if type_ == "f32" and "noftz" not in e.instruction.modifiers:
            # Only global memory flushes subnormals, whether or not the instruction names it.
            in_shared = f"(u64)place - {_BASES['shared']} < PTX_SHARED_WINDOW"
            sums = {"global": _FLUSHED_SUM, "": f"{in_shared} ? {update} : {_FLUSHED_SUM}"}
            update = sums.get(space, update)
        type_ = f"b{BITS[type_]}"
    elif type_ not in types.split("|"):
        raise e.unsupported()
    returns = e.instruction.opcode == "atom"
    operands = e.operands(2 + returns + (operation == "cas"))
    destination, address, *values = operands if returns else (Name("_"), *operands)
    if (
        isinstance(destination, Name)
        and destination.text != "_"
        and e.mentions[destination.text] > 1
    ):
        e.pause("YIELD")  # A thread that looks at the result may be spinning on it.
    pointer = _pointer(e, address, space, BITS[type_] // 8, "updated")
    held, macro = c_type(type_), "UPDATE_SHARED" if space.startswith("shared") else "UPDATE"
    code = "".join(
        f"{held} {name} = {e.read(value, type_)}; "
        for name, value in zip("xy", values, strict=False)
    )
    e.emit(f"{code}{macro}({held}, {pointer}, ({update})); {e.write(destination, type_, 'old')}")


def convert_address(e: Emitter) -> None:
    inwards, space, type_ = require(e, f"to? {_SPACES}", "u32|u64")
    space = space.partition(":")[0]
    if type_ == "u32":
        raise e.unsupported()
    destination, origin = e.operands(2)
    address = e.read(origin, type_)
    if space in _BASES or (space == "param" and not e.function.is_kernel):
        address += f" {'-' if inwards else '+'} {_BASES.get(space, _BASES['local'])}"
    e.emit(e.write(destination, type_, address))


def test_space(e: Emitter) -> None:
    (space,) = require(e, "global|shared|shared::cta|local")
    destination, operand = e.operands(2)
    address = e.read(operand, "u64")
    shared = f"{address} - {_BASES['shared']} < PTX_SHARED_WINDOW"
    local = f"{address} - {_BASES['local']} < b->launch->local_size"
    test = {"local": local, "global": f"!({shared} || {local})"}.get(space, shared)
    e.emit(e.write(destination, "pred", test))


def stack(e: Emitter) -> None:
    """alloca, stacksave and stackrestore."""
    _, type_ = require(e, "local?", "u32|u64")
    if e.instruction.opcode == "stacksave":
        e.emit(e.write(e.operands(1)[0], type_, "t->top"))
    elif e.instruction.opcode == "stackrestore":
        e.emit(f"pop(t, {e.read(e.operands(1)[0], type_)});")
    else:
        destination, size, *rest = e.operands(2, 3)
        alignment = rest[0].value if rest and isinstance(rest[0], Number) else 0
        if not 0 <= alignment <= 1 << 16 or alignment.bit_count() > 1:
            raise e.malformed("an alignment must be a power of two")
        e.local_alignment = max(e.local_alignment, alignment)
        push = f"push(b, t, {e.site()}, {e.read(size, type_)}, {max(alignment, 16)})"
        e.emit(e.write(destination, type_, push))


def fence(e: Emitter) -> None:
    level = "cta|gl|sys" if e.instruction.opcode == "membar" else "cta|gpu|sys"
    scope, _ = require(e, f"{level} sc|acq_rel|acquire|release?")
    e.operands(0)
    # A block has one native thread. A loop around a fence may be waiting for another thread.
    e.pause("YIELD", code="__atomic_thread_fence(__ATOMIC_SEQ_CST);" * (scope != "cta"))


def hint(e: Emitter) -> None:
    """prefetch changes no result, and launches are in order, which is all griddepcontrol needs."""
    patterns = ["global|local? L1|L2|L2::evict_last|L2::evict_normal", "wait|launch_dependents"]
    if all(match(e.instruction.modifiers, pattern, "") is None for pattern in patterns):
        raise e.unsupported()
