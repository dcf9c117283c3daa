"""Translates one function, instruction by instruction, and writes it out as C."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Collection, Iterator

from pyoffload_ptx_cpu._ptx.records import Function, Instruction, Label
from pyoffload_ptx_cpu._translation import arithmetic, control, memory
from pyoffload_ptx_cpu._translation.emitter import Emitter
from pyoffload_ptx_cpu._translation.layout import RESERVED_SHARED, Layout, aligned
from pyoffload_ptx_cpu._translation.steps import Step, bits_in, needed_after

# Every other opcode is a row of the table, or is refused.
_TRANSLATORS: dict[str, Callable[[Emitter], None]] = {
    "mov": arithmetic.move,
    "cvt": arithmetic.convert,
    **dict.fromkeys(["setp", "set"], arithmetic.compare),
    **dict.fromkeys(["ld", "ldu", "st"], memory.load_or_store),
    **dict.fromkeys(["atom", "red"], memory.atomic),
    "cvta": memory.convert_address,
    "isspacep": memory.test_space,
    **dict.fromkeys(["alloca", "stacksave", "stackrestore"], memory.stack),
    **dict.fromkeys(["membar", "fence"], memory.fence),
    **dict.fromkeys(["prefetch", "prefetchu", "griddepcontrol"], memory.hint),
    "bra": control.branch,
    "brx": control.branch_by_index,
    **dict.fromkeys(["ret", "exit", "trap"], control.leave),
    "call": control.call,
    **dict.fromkeys(["bar", "barrier"], control.barrier),
    "shfl": control.shuffle,
    "vote": control.vote,
    "match": control.match_values,
    "redux": control.reduce,
    "elect": control.elect,
    "activemask": control.active_mask,
    "nanosleep": control.sleep,
}


class Translation:
    def __init__(self, layout: Layout, function: Function) -> None:
        self.function = function
        self._emitter = e = Emitter(layout, function)
        self.allocates = any(i.opcode == "alloca" for i in layout.program.instructions(function))
        self.local_size = e.local_size + e.local_alignment if e.locals else 0
        self.frame_size = 0
        self._enter()
        for statement in e.body.statements:
            if isinstance(statement, Label):
                e.place_label(statement)
            else:
                self._translate(statement)
        e.place_label("end")
        if (e.locals or self.allocates) and not function.is_kernel:
            e.emit(f"pop(t, {e.register('caller top', 'u32')});")
        self.local_alignment = e.local_alignment
        self.callees = {callee for step in e.steps for callee in step.callees}
        self.pauses_itself = any(step.wait for step in e.steps)

    def _enter(self) -> None:
        e = self._emitter
        if self.function.is_kernel:
            instructions = e.layout.program.instructions(self.function)
            if e.locals or any(each.opcode in ("call", "alloca") for each in instructions):
                e.emit(f"t->top = {e.local_size};")
        elif e.locals or self.allocates:
            top, base = (e.register(key, "u32", writing=True) for key in ("caller top", "locals"))
            push = f"push(b, t, CALLER_SITE(frame), {e.local_size}, {e.local_alignment})"
            e.emit(f"{top} = t->top; {base} = {push};")
            for parameter in filter(e.locals.__contains__, self.function.parameters):
                copy = f"t->local + {e.address_of(parameter.name)}"
                e.emit(f"__builtin_memcpy({copy}, {e.places[parameter]}, {parameter.size});")

    def _translate(self, instruction: Instruction) -> None:
        e = self._emitter
        e.instruction, after = instruction, object()
        guard = None if instruction.opcode == "bra" else instruction.guard
        if guard:
            skip = e.label(after)
            e.emit(f"if (!{e.read(guard, 'pred')}) goto {skip};", Step(jumps=[skip]))
        _TRANSLATORS.get(instruction.opcode, arithmetic.compute)(e)
        if guard:
            e.place_label(after)

    def lines(self, head: str, pausing: Collection[object]) -> Iterator[str]:
        """Yield the C, given the functions that can pause. This settles `frame_size`."""
        e = self._emitter
        registers = list(e.registers.values())
        pauses = [s for s in e.steps if s.wait or any(callee in pausing for callee in s.callees)]
        numbers = {step: number for number, step in enumerate(pauses, 1)}
        reloaded = needed_after(set(pauses), e.steps)
        kept = functools.reduce(operator.or_, reloaded.values(), 0)
        homes, size = {}, e.frame_size
        for index in sorted(bits_in(kept), key=lambda index: -int(registers[index].held_as[1:])):
            homes[index] = f"AT({registers[index].held_as}, frame + {size})"
            size += int(registers[index].held_as[1:]) // 8
        size = aligned(size, 16)
        self.frame_size = size + e.outgoing_size

        yield f"#define NEXT (frame + {size})"
        yield f"#define PAUSE_BITS {len(pauses).bit_length()}"
        yield head + " {"
        if not self.function.is_kernel:
            yield f"ENTER({self.frame_size});"
        yield from (f"{register.held_as} {register.name} = 0;" for register in registers)
        if pauses:
            cases = "".join(f"case {number}: goto resume{number}; " for number in numbers.values())
            yield f"switch (RESUME(frame)) {{ {cases}}}"
        if self.function.is_kernel and RESERVED_SHARED in e.layout.shared:
            place = f"u->shared + {e.layout.shared[RESERVED_SHARED]}"
            # A block's first thread is the first to run.
            yield f"if (t == b->threads) __builtin_memset({place}, 0, {RESERVED_SHARED.size});"
        for step in e.steps:
            number = numbers.get(step)
            if step.label:
                yield f"{step.label}:;"
            elif step.wait:
                yield f"{{ {step.code} PAUSE({number}, {step.wait}); }} resume{number}:;"
            elif number:
                yield f"resume{number}: CALL({number}, {step.code});"
            else:
                yield step.code if step.declares else f"{{ {step.code}{';' * bool(step.callees)} }}"
            yield from (
                f"{registers[i].name} = {homes[i]};" for i in bits_in(reloaded.get(step, 0))
            )
            yield from (f"{homes[i]} = {registers[i].name};" for i in bits_in(step.writes & kept))
        yield "return RETURNED;\n}\n#undef NEXT\n#undef PAUSE_BITS"
