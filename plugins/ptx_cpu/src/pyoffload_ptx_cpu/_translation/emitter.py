"""Turns operands into C expressions, and collects the steps of one function."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from pyoffload.errors import OffloadError, SymbolError
from pyoffload_ptx_cpu._ptx.declarations import bits_of
from pyoffload_ptx_cpu._ptx.parser import is_defined
from pyoffload_ptx_cpu._ptx.records import (
    BITS,
    Function,
    Group,
    Instruction,
    Label,
    Name,
    Number,
    Operand,
    Scope,
    Variable,
    malformed,
    unsupported,
)
from pyoffload_ptx_cpu._translation.layout import (
    RESERVED_SHARED,
    Layout,
    Site,
    aligned,
    parameter_offsets,
    slots,
)
from pyoffload_ptx_cpu._translation.steps import Step

_SPECIAL_REGISTERS = {
    **{
        f"%{name}.{axis}": f"{array}[{index}]"
        for name, array in [("tid", "tid"), *((n, f"u->{n}") for n in ("ntid", "ctaid", "nctaid"))]
        for index, axis in enumerate("xyz")
    },
    "%laneid": "lane",
    "%warpid": "((t - b->threads) / 32)",
    "%nwarpid": "64",
    "%smid": "b->worker",
    "%nsmid": "b->workers",
    "%lanemask_eq": "(1u << lane)",
    "%lanemask_lt": "((1u << lane) - 1)",
    "%lanemask_le": "((2u << lane) - 1)",
    "%lanemask_ge": "(-(1u << lane))",
    "%lanemask_gt": "(-(2u << lane))",
    "%dynamic_smem_size": "b->launch->shared[b->launch->shared_count - 1].size",
    **dict.fromkeys(["%clock", "%clock64", "%globaltimer", "%globaltimer_lo"], "b->clock()"),
    **dict.fromkeys(["%clock_hi", "%globaltimer_hi"], "(b->clock() >> 32)"),
    "WARP_SZ": "32",
}
_NUMBERED_SPECIALS = "%envreg", "%pm", "%reserved_smem_offset_"
_MOST_PARAMETER_BYTES, MOST_LOCAL_BYTES = 32764, 512 << 10


def c_type(type_: str) -> str:
    """Return the C type that holds a PTX type. Halves are held as their bits."""
    return type_ if type_[0] == "s" or type_ in ("f32", "f64") else f"u{BITS[type_]}"


def names_in(operands: Sequence[Operand]) -> Iterator[str]:
    for operand in operands:
        if isinstance(operand, Name):
            yield operand.text
        elif isinstance(operand, Group):
            yield from names_in(operand.items)


def _constants(instructions: Sequence[Instruction]) -> dict[object, int]:
    """Find the registers that only ever hold one integer, which then need no place in a frame."""
    values: dict[object, int | None] = {}
    for each in instructions:
        is_move = each.opcode == "mov" and each.modifiers in (("b32",), ("u32",), ("s32",))
        value = each.operands[-1] if is_move and each.operands else None
        for name in names_in(each.operands[:1]):  # Every destination comes first.
            register = each.scope.find(name)
            is_plain = isinstance(register, Variable) and register.type in ("b32", "u32", "s32")
            is_only = is_plain and register not in values and each.operands[0] == Name(name)
            values[register] = value.value if is_only and isinstance(value, Number) else None
    return {register: value for register, value in values.items() if value is not None}


class Register(NamedTuple):
    name: str
    held_as: str
    bit: int


class Emitter:
    """`instruction` is the one being translated, whose scope gives names their meaning."""

    def __init__(self, layout: Layout, function: Function) -> None:
        self.layout, self.function = layout, function
        self.body = layout.program.body(function)
        self.instruction = Instruction(function.line, self.body.scopes[0], None, "", (), (), None)
        self.steps: list[Step] = []
        self.registers: dict[object, Register] = {}
        self.places: dict[Variable, str] = {}
        """A C pointer to each .param variable."""
        self.locals: dict[Variable, int] = {}
        self.local_size, self.local_alignment = 0, 16
        self.frame_size = self.outgoing_size = 0
        self.open_checks: dict[object, tuple[int, Step, int]] = {}
        """The checks that later accesses may join: each one's site, step and address registers."""
        instructions = list(layout.program.instructions(function))
        self.mentions = Counter(name for each in instructions for name in names_in(each.operands))
        self._constants = _constants(instructions)
        self._labels: dict[object, str] = {}
        self._passed: set[object] = set()
        self._reads = self._writes = 0
        self._place_variables(instructions)

    # ---- Steps ----

    def emit(self, code: str = "", step: Step | None = None) -> Step:
        """Add a step, which reads and writes the registers that were asked for since the last."""
        step = step or Step()
        step.code, step.reads, step.writes = code, self._reads, self._writes
        self._reads = self._writes = 0
        self.steps.append(step)
        if step.label or step.jumps or step.wait or step.callees or not step.falls_through:
            self.open_checks.clear()
        for key in [key for key, check in self.open_checks.items() if check[2] & step.writes]:
            del self.open_checks[key]
        return step

    def pause(self, reason: str, what: str = "0", code: str = "") -> None:
        self.emit(code, Step(wait=f"WAIT({reason}, {self.site()}, {what})"))

    def site(self, verb: str = "", offset: int = 0, size: int = 0, leader: int = -1) -> int:
        source = ""
        if self.instruction.source:
            file, line = self.instruction.source
            files = self.layout.program.unit_of[self.function].files
            source = f"{os.path.basename(files[file])}:{line}" if file in files else ""
        where = self.function.name, self.instruction.line, source
        self.layout.sites.append(Site(*where, verb, offset, size, leader))
        return len(self.layout.sites) - 1

    def label(self, key: object) -> str:
        return self._labels.setdefault(key, f"label{len(self._labels)}")

    def place_label(self, key: object) -> None:
        self._passed.add(key)
        self.emit("", Step(label=self.label(key)))

    def is_behind(self, label: Label) -> bool:
        return label in self._passed

    # ---- Refusals ----

    def malformed(self, problem: str) -> OffloadError:
        return malformed(self.instruction.line, f"in {self.instruction}, {problem}")

    def unsupported(self, detail: str = "") -> OffloadError:
        return unsupported(self.instruction.line, f"`{self.instruction}`{detail and ' ' + detail}")

    def operands(self, *counts: int) -> tuple[Operand, ...]:
        if len(self.instruction.operands) not in counts:
            raise self.unsupported(f"with {len(self.instruction.operands)} operands")
        return self.instruction.operands

    def find(self, name: str) -> Variable | Label | Function:
        if found := self.instruction.scope.find(name):
            return found
        if name.startswith(_NUMBERED_SPECIALS) or (name[0] == "%" and not name[-1].isdigit()):
            raise self.unsupported(f"with the special register {name}")
        raise self.malformed(f"{name} is not declared")

    def undefined(self, name: str) -> OffloadError:
        return SymbolError(
            f"PTX line {self.instruction.line}: {name} is used, and the image does not define it",
            remedy="link the device code whole: with -foffload-lto for OpenMP, and without -rdc",
        )

    # ---- Registers ----

    def register(self, key: object, held_as: str, *, writing: bool = False) -> str:
        count = len(self.registers)
        register = self.registers.setdefault(key, Register(f"r{count}", held_as, 1 << count))
        if writing:
            self._writes |= register.bit
        else:
            self._reads |= register.bit
        return register.name

    @property
    def pending_reads(self) -> int:
        return self._reads

    def declared_register(self, operand: Operand) -> Variable | None:
        if not isinstance(operand, Name):
            return None
        found = self.instruction.scope.find(operand.text.partition(".")[0])
        return found if isinstance(found, Variable) and found.space == "reg" else None

    def _held(self, name: Name, type_: str, wider: bool, writing: bool) -> tuple[str, str]:
        variable = self.declared_register(name)
        lane = name.text.partition(".")[2]
        if not variable or not variable.type or name.offset or variable.is_array:
            raise self.malformed(f"{name.text} is not a register")
        if lane not in (list("xyzw"[: variable.lanes]) if variable.lanes > 1 else [""]):
            raise self.malformed(f"{name.text} is not one element of a register")
        held, wanted = BITS[variable.type], BITS[type_]
        if (
            (variable.type == "pred") != (type_ == "pred")
            or held < wanted
            or held > wanted > wider * 128
        ):
            raise self.malformed(f"{name.text} is a .{variable.type}, where a .{type_} is needed")
        held_as = variable.type if variable.type in ("f32", "f64") else f"u{held}"
        return self.register((variable, lane), held_as, writing=writing), held_as

    def read(self, operand: Operand, type_: str, *, wider: bool = False) -> str:
        """Return an expression of type `c_type(type_)`. With `wider`, a register may be cut."""
        wanted = c_type(type_)
        if isinstance(operand, Group):
            if operand.mark != "!" or type_ != "pred":
                raise self.malformed(f"an operand with `{operand.mark}` is out of place")
            return f"!{self.read(operand.items[0], type_)}"
        if isinstance(operand, Number):
            bits = f"{bits_of(operand, type_, self.instruction.line) % (1 << 64):#x}ull"
        elif self.declared_register(operand):
            reads = self._reads
            bits, held_as = self._held(operand, type_, wider, False)
            if (constant := self._constants.get(self.declared_register(operand))) is not None:
                bits, self._reads = f"(({held_as}){constant % (1 << 64):#x}ull)", reads
            if held_as == wanted:
                return bits
            bits = f"bits_{held_as}({bits})" if held_as[0] == "f" else bits
        elif operand.text in _SPECIAL_REGISTERS and not operand.offset:
            bits = _SPECIAL_REGISTERS[operand.text]
        elif operand == Name(RESERVED_SHARED.name):
            bits = self.layout.shared_offset(RESERVED_SHARED)
        else:
            bits = f"({self.address_of(operand.text)} + {operand.offset % (1 << 64):#x}ull)"
        return f"as_{wanted}({bits})" if wanted[0] == "f" else f"(({wanted}){bits})"

    def write(self, operand: Operand, type_: str, value: str, *, wider: bool = False) -> str:
        """Return a statement. With `wider`, a register may be wider, and the value is extended."""
        if operand == Name("_"):
            return ""
        if not isinstance(operand, Name):
            raise self.malformed("the destination is not a register")
        register, held_as = self._held(operand, type_, wider, True)
        given = c_type(type_)
        if type_ == "pred":
            return f"{register} = ({value}) != 0;"
        if held_as == given:
            return f"{register} = {value};"
        bits = f"bits_{given}({value})" if given[0] == "f" else f"({given})({value})"
        return f"{register} = {f'as_{held_as}({bits})' if held_as[0] == 'f' else bits};"

    def elements(self, operand: Operand, count: int) -> Sequence[Operand]:
        if isinstance(operand, Group) and operand.mark == "{":
            if len(operand.items) != count:
                raise self.malformed(f"expected {count} elements")
            return operand.items
        if count == 1:
            return [operand]
        if (
            isinstance(operand, Name)
            and (whole := self.declared_register(operand))
            and whole.lanes == count
        ):
            return [Name(f"{operand.text}.{lane}") for lane in "xyzw"[:count]]
        raise self.malformed(f"expected a vector of {count}")

    def with_predicate(self, operand: Operand) -> Sequence[Operand]:
        """Split ``d|p``."""
        paired = isinstance(operand, Group) and operand.mark == "|"
        return operand.items if isinstance(operand, Group) and paired else (operand, Name("_"))

    # ---- Variables ----

    def address_of(self, name: str) -> str:
        """Return an address in the variable's own space. Shared and local ones are offsets."""
        item = self.find(name)
        if isinstance(item, Label):
            raise self.malformed(f"the label {name} is not a value")
        if isinstance(item, Variable):
            if not item.type:
                raise self.unsupported(f"with the texture, sampler or surface {name}")
            if item in self.locals:
                base = "0" if self.function.is_kernel else self.register("locals", "u32")
                return f"({base} + {self.locals[item]})"
            if item.space == "shared":
                return self.layout.shared_offset(item)
            if self.function.is_kernel and item in self.function.parameters:
                offset = parameter_offsets(self.function)[self.function.parameters.index(item)]
                return f"((u64)b->launch->parameters + {offset})"
        if item in self.layout.program.unit_of:
            return self.layout.symbol(item)
        if not is_defined(item):
            raise self.undefined(name)
        raise self.unsupported(f"with the address of {name}")

    def _place_variables(self, instructions: Sequence[Instruction]) -> None:
        function = self.function
        own = [*function.results, *function.parameters]
        for variable in own:
            if variable.space != "param" or not variable.type or variable.count:
                raise unsupported(variable.line, f"the parameter {variable.name.rstrip('<')}")
        offsets = parameter_offsets(function) if function.is_kernel else slots(own)
        if offsets[-1] > (_MOST_PARAMETER_BYTES if function.is_kernel else MOST_LOCAL_BYTES):
            raise malformed(function.line, f"{function.name} has {offsets[-1]} bytes of parameters")
        base = "parameters" if function.is_kernel else "frame"
        self.places = {
            variable: f"({base} + {at})" for variable, at in zip(own, offsets, strict=False)
        }
        # Looking a name up is what makes a numbered variable exist.
        moved: set[object] = set()
        for each in instructions:
            found = [each.scope.find(name) for name in names_in(each.operands)]
            moved.update(found if each.opcode in ("mov", "cvta") else ())
        # A function's parameter whose address is taken becomes a local variable.
        for variable in function.parameters:
            if variable in moved and not function.is_kernel:
                self._place_local(variable)
        # Scopes that follow one another share the room for their calls' arguments.
        self.frame_size = slots([] if function.is_kernel else own)[-1]
        ends: dict[Scope | None, int] = {self.body.scopes[0]: self.frame_size}
        for scope in self.body.scopes[1:]:
            ends[scope] = ends[scope.parent]
            for item in scope.names.values():
                if not isinstance(item, Variable) or item.name.endswith("<"):
                    continue
                if item.space == "local":
                    self._place_local(item)
                elif item.space == "param":
                    self.places[item] = f"(frame + {ends[scope]})"
                    ends[scope] += aligned(item.size, 16)
        self.frame_size = max(ends.values())
        if max(self.frame_size, self.local_size) > MOST_LOCAL_BYTES:
            raise malformed(function.line, f"{function.name} needs over 512 KiB of local memory")

    def _place_local(self, variable: Variable) -> None:
        self.locals[variable] = aligned(self.local_size, variable.alignment)
        self.local_size = self.locals[variable] + variable.size
        self.local_alignment = max(self.local_alignment, variable.alignment)
