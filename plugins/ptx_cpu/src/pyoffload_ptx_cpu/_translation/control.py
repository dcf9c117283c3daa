"""Translates branches, calls, barriers and the instructions in which a warp's lanes meet."""

from __future__ import annotations

from collections.abc import Sequence

from pyoffload_ptx_cpu._ptx.records import Function, Group, Label, Name, Operand, Variable
from pyoffload_ptx_cpu._translation.emitter import Emitter, c_type
from pyoffload_ptx_cpu._translation.layout import slots
from pyoffload_ptx_cpu._translation.modifiers import require
from pyoffload_ptx_cpu._translation.steps import Step

# The C function of each that a driver provides, and how many results and parameters it has.
_DRIVER_FUNCTIONS = {
    "malloc": ("driver_malloc", 1, 1),
    "free": ("driver_free", 0, 1),
    "vprintf": ("driver_vprintf", 1, 2),
    "__assertfail": ("driver_assertfail", 0, 5),
}
_VOTES = {
    "ballot": "yes",
    "any": "yes != 0",
    "all": "yes == voters",
    "uni": "yes == 0 || yes == voters",
}
_REDUCTIONS = {
    "add": "sum + x",
    "min": "x < sum ? x : sum",
    "max": "x > sum ? x : sum",
    "and": "sum & x",
    "or": "sum | x",
    "xor": "sum ^ x",
}


def _label(e: Emitter, operand: Operand) -> Label:
    found = e.find(operand.text) if isinstance(operand, Name) else None
    if not isinstance(found, Label):
        raise e.malformed("expected a label")
    return found


def _poll(e: Emitter, targets: Sequence[Label]) -> str:
    """Every loop has a backward branch, which is where a kernel can be stopped."""
    return f"POLL({e.site()}); " if any(map(e.is_behind, targets)) else ""


def branch(e: Emitter) -> None:
    require(e, "uni?")
    target = _label(e, e.operands(1)[0])
    label, guard = e.label(target), e.instruction.guard
    jump = f"{_poll(e, [target])}goto {label};"
    code = f"if ({e.read(guard, 'pred')}) {{ {jump} }}" if guard else jump
    e.emit(code, Step(jumps=[label], falls_through=bool(guard)))


def branch_by_index(e: Emitter) -> None:
    require(e, "idx uni?")
    operand, table = e.operands(2)
    targets = [_label(e, Name(name)) for name in _label(e, table).targets]
    labels, index = list(map(e.label, targets)), e.read(operand, "u32")
    cases = "".join(f"case {number}: goto {label}; " for number, label in enumerate(labels))
    code = f"{_poll(e, targets)}switch ({index}) {{ {cases}}} "
    code += f"FAIL({e.site()}, PTX_BAD_BRANCH, {index});"
    e.emit(code, Step(jumps=labels, falls_through=False))


def leave(e: Emitter) -> None:
    """ret, exit and trap."""
    require(e, "uni?")
    e.operands(0)
    if e.instruction.opcode == "trap":
        e.emit(f"FAIL({e.site()}, PTX_TRAP, 0);", Step(falls_through=False))
    elif e.instruction.opcode == "exit" and not e.function.is_kernel:
        e.pause("EXITED")
    else:
        e.emit(f"goto {e.label('end')};", Step(jumps=[e.label("end")], falls_through=False))


def _passed(e: Emitter, operands: list[Operand]) -> list[Variable]:
    """Take a list in parentheses from the front of a call's operands, if there is one."""
    if not (operands and isinstance(operands[0], Group) and operands[0].mark == "("):
        return []
    items, passed = operands[0].items, []
    del operands[0]
    for item in items:
        found = e.find(item.text) if isinstance(item, Name) else None
        if not isinstance(found, Variable) or found not in e.places:
            raise e.unsupported("with an argument that is not a .param variable")
        passed.append(found)
    return passed


def call(e: Emitter) -> None:
    require(e, "uni?")
    operands = list(e.instruction.operands)
    results = _passed(e, operands)
    target = operands.pop(0) if operands else None
    arguments = _passed(e, operands)
    if not isinstance(target, Name) or len(operands) > 1:
        raise e.malformed("expected a function and its arguments")
    offsets = slots([*results, *arguments])
    e.outgoing_size = max(e.outgoing_size, offsets[-1])
    code = f"RESUME(NEXT) = 0; CALLER_SITE(NEXT) = {e.site()}; "
    if e.declared_register(target):
        code += f"TARGET(NEXT) = {e.read(target, 'u64')}; "
        name, callees = _indirect(e, offsets)
    else:
        name, callees = _direct(e, target.text, len(results), offsets)
    for argument, offset in zip(arguments, offsets[len(results) :], strict=False):
        code += f"__builtin_memcpy(NEXT + {offset}, {e.places[argument]}, {argument.size}); "
    e.emit(code)
    e.emit(f"{name}(b, t, NEXT)", Step(callees=callees))
    for each, offset in zip(results, offsets, strict=False):
        if e.function.is_kernel and each in e.function.parameters:
            raise e.malformed("a kernel's parameter cannot take a result")
        e.emit(f"__builtin_memcpy({e.places[each]}, NEXT + {offset}, {each.size});")


def _direct(
    e: Emitter, name: str, results: int, offsets: tuple[int, ...]
) -> tuple[str, list[object]]:
    function = e.find(name)
    if not isinstance(function, Function) or function.is_kernel:
        raise e.malformed(f"{name} is not a function")
    if len(function.results) != results or offsets != slots(
        [*function.results, *function.parameters]
    ):
        raise e.malformed(f"the arguments do not match the declaration of {name}")
    if function in e.layout.program.unit_of:
        return e.layout.function(function), [function]
    if name not in _DRIVER_FUNCTIONS:
        raise e.undefined(name)
    provided, *counts = _DRIVER_FUNCTIONS[name]
    if results != counts[0] or offsets != tuple(range(16, 32 + 16 * sum(counts), 16)):
        raise e.malformed(f"{name} is not declared as the driver defines it")
    if name in ("malloc", "free"):
        # On a GPU these are slow, which LLVM's dynamic schedules need: they have no barrier
        # between one thread's malloc or free and the other threads' use of the pointer.
        e.pause("SLEEP")
    return provided, [provided]


def _indirect(e: Emitter, offsets: tuple[int, ...]) -> tuple[str, list[object]]:
    indirect = e.layout.indirect
    if offsets not in indirect:
        taken = e.layout.program.address_taken()
        indirect[offsets] = [f for f in taken if slots([*f.results, *f.parameters]) == offsets]
        for function in indirect[offsets]:
            e.layout.function(function)
    name = f"indirect{list(indirect).index(offsets)}"
    return name, [name, *indirect[offsets]]


def barrier(e: Emitter) -> None:
    if "warp" in e.instruction.modifiers:
        require(e, "warp sync")
        e.pause("SYNC", e.read(e.operands(1)[0], "u32"))
    elif "red" in e.instruction.modifiers:
        counts = "popc" in e.instruction.modifiers
        how, *_, type_ = require(e, "popc|and|or red cta? aligned?", "u32" if counts else "pred")
        destination, *which, vote = e.operands(3, 4)
        e.pause("TALLY", _barrier(e, which), f"warp->offered[lane] = {e.read(vote, 'pred')};")
        e.emit(e.write(destination, type_, "warp->votes" + " == warp->voters" * (how == "and")))
    else:
        how, *_ = require(e, "sync|arrive? cta? aligned?")
        which = list(e.operands(2) if how == "arrive" else e.operands(1, 2))
        e.pause("ARRIVE" if how == "arrive" else "BARRIER", _barrier(e, which))


def _barrier(e: Emitter, operands: Sequence[Operand]) -> str:
    number, threads, *_ = [*(e.read(operand, "u32") for operand in operands), "0"]
    return f"barrier({number}, {threads})"


def _meet(e: Emitter, reason: str, value: Operand, type_: str, mask: Operand) -> None:
    e.pause(reason, e.read(mask, "u32"), f"warp->offered[lane] = {e.read(value, type_)};")


def shuffle(e: Emitter) -> None:
    mode, *_ = require(e, "up|down|bfly|idx sync", "b32")
    destination, value, step, bounds, mask = e.operands(5)
    _meet(e, "SHUFFLE", value, "b32", mask)
    arguments = f"SHUFFLE_{mode}, lane, {e.read(step, 'u32')}, {e.read(bounds, 'u32')}"
    taken, in_range = e.with_predicate(destination)
    code = f"s32 from = source_lane({arguments}); "
    code += e.write(taken, "b32", "warp->taken[from < 0 ? lane : from]")
    e.emit(code + e.write(in_range, "pred", "from >= 0"))


def vote(e: Emitter) -> None:
    ballot = "ballot" in e.instruction.modifiers
    mode, _, type_ = require(e, f"{'|'.join(_VOTES)} sync", "b32" if ballot else "pred")
    destination, value, mask = e.operands(3)
    _meet(e, "VOTE", value, "pred", mask)
    code = f"u32 voters = warp->met & {e.read(mask, 'u32')}, yes = warp->ballot & voters; "
    e.emit(code + e.write(destination, type_, _VOTES[mode]))


def match_values(e: Emitter) -> None:
    mode, _, type_ = require(e, "any|all sync", "b32|b64")
    destination, value, mask = e.operands(3)
    _meet(e, "MATCH", value, type_, mask)
    lanes, agreed = e.with_predicate(destination)
    code = (
        f"u32 present = warp->met & {e.read(mask, 'u32')}, same = matching(warp, lane) & present; "
    )
    code += e.write(lanes, "b32", "same" if mode == "any" else "same == present ? same : 0")
    e.emit(code + e.write(agreed, "pred", "same == present"))


def reduce(e: Emitter) -> None:
    operation, _, type_ = require(e, f"{'|'.join(_REDUCTIONS)} sync", "s32|u32|b32")
    destination, value, mask = e.operands(3)
    _meet(e, "REDUCE", value, type_, mask)
    held = c_type(type_)
    e.emit(
        f"{held} sum = warp->taken[lane]; "
        f"u32 left = warp->met & {e.read(mask, 'u32')} & ~(1u << lane); "
        "for (; left; left &= left - 1) "
        f"{{ {held} x = warp->taken[__builtin_ctz(left)]; sum = {_REDUCTIONS[operation]}; }} "
        + e.write(destination, type_, "sum")
    )


def elect(e: Emitter) -> None:
    require(e, "sync")
    destination, mask = e.operands(2)
    e.pause("SYNC", e.read(mask, "u32"))
    leader, elected = e.with_predicate(destination)
    code = f"u32 first = __builtin_ctz(warp->met & {e.read(mask, 'u32')}); "
    e.emit(code + e.write(leader, "u32", "first") + e.write(elected, "pred", "first == lane"))


def active_mask(e: Emitter) -> None:
    require(e, "", "b32")
    e.pause("ACTIVE", str(e.instruction.line % 1000))
    e.emit(e.write(e.operands(1)[0], "b32", "warp->met"))


def sleep(e: Emitter) -> None:
    require(e, "", "u32")
    e.operands(1)
    e.pause("SLEEP")
