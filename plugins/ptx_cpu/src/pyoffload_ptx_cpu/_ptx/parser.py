"""Parses a module's declarations at once, and a function's statements when they are needed."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from pyoffload_ptx_cpu._ptx import declarations
from pyoffload_ptx_cpu._ptx.records import (
    Body,
    Function,
    Group,
    Instruction,
    Label,
    Name,
    Operand,
    Scope,
    Variable,
    malformed,
    unsupported,
)
from pyoffload_ptx_cpu._ptx.tokens import Tokens, without_comments

_LINKAGES = {".visible", ".weak", ".extern", ".common"}
_CLOSING = {"{": "}", "[": "]", "(": ")"}
_DEEPEST_SCOPE, _DEEPEST_OPERAND = 200, 3


class Unit:
    """One text. A cubin keeps one for each object that was linked into it."""

    def __init__(self, text: str, linked: Scope) -> None:
        self.text = without_comments(text)
        self.scope = Scope(linked)
        self.files: dict[int, str] = {}
        self.definitions: list[Variable | Function] = []
        self._linked = linked
        tokens = Tokens(self.text)
        self._header(tokens)
        aliases = []
        while tokens.text:
            if tokens.accept(".file"):
                number = tokens.integer()
                self.files[number] = tokens.take_a("string")[1:-1]
                while tokens.accept(","):
                    tokens.integer()
            elif tokens.accept(".section"):
                tokens.take()
                tokens.skip_braces()
            elif tokens.accept(".pragma"):
                tokens.skip_statement()
            elif tokens.accept(".alias"):
                alias = tokens.take_a("name")
                tokens.expect(",")
                aliases.append((tokens.line, alias, tokens.take_a("name")))
                tokens.expect(";")
            else:
                self._declaration(tokens)
        for line, alias, target in aliases:
            declared, function = self.scope.find(alias), self.scope.find(target)
            if not (isinstance(declared, Function) and isinstance(function, Function)):
                raise malformed(line, f"{alias} and {target} must both be functions")
            (linked if declared.linkage else self.scope).names[alias] = function

    def _header(self, tokens: Tokens) -> None:
        tokens.expect(".version")
        tokens.take_a("number")
        tokens.expect(".target")
        tokens.take_a("name")
        while tokens.accept(","):
            if (option := tokens.take_a("name")) == "map_f64_to_f32":
                raise unsupported(tokens.line, f"the target option {option}")
        line = tokens.line
        if not tokens.accept(".address_size") or tokens.integer() != 64:
            raise unsupported(line, "a module without `.address_size 64`")

    def _declaration(self, tokens: Tokens) -> None:
        linkage = tokens.take()[1:] if tokens.text in _LINKAGES else ""
        declared: Sequence[Variable | Function]
        if tokens.text in (".entry", ".func"):
            declared = [self._function(tokens, linkage)]
        elif tokens.text in (".global", ".const", ".shared"):
            declared = declarations.variables(tokens, linkage)
        elif tokens.text in declarations.SPACES:
            raise unsupported(tokens.line, f"a {tokens.text} variable outside any function")
        else:
            raise tokens.unexpected("a variable, a function or a kernel")
        for item in declared:
            self._link(item)

    def _link(self, item: Variable | Function) -> None:
        names = (self._linked if item.linkage else self.scope).names
        earlier = names.setdefault(item.name, item)
        assert not isinstance(earlier, Label)
        if not is_defined(item):
            return
        if earlier is not item and is_defined(earlier):
            if item.linkage in ("weak", "common"):
                return
            if earlier.linkage not in ("weak", "common"):
                raise malformed(item.line, f"{item.name} is defined twice")
        names[item.name] = item
        if item.linkage:  # An earlier prototype need not repeat the linkage.
            self.scope.names.pop(item.name, None)
        self.definitions.append(item)

    def _function(self, tokens: Tokens, linkage: str) -> Function:
        line, is_kernel = tokens.line, tokens.take() == ".entry"
        if tokens.text == ".attribute":
            raise unsupported(line, "a function with .attribute")
        results = [] if is_kernel else declarations.parameters(tokens)
        name = tokens.take_a("name")
        parameters = declarations.parameters(tokens)
        function = Function(name, line, self.scope, is_kernel, linkage, results, parameters, {})
        while tokens.kind == "directive":
            directive, values = tokens.take()[1:], []
            if directive == "pragma":
                tokens.skip_statement()
            while tokens.kind == "number":
                values.append(tokens.integer())
                tokens.accept(",")
            function.tuning[directive] = tuple(values)
        if not tokens.accept(";"):
            function.body_start, function.body_line = tokens.start, tokens.line
            tokens.skip_braces()
        return function


def is_defined(item: Variable | Function) -> bool:
    return item.body_start is not None if isinstance(item, Function) else item.linkage != "extern"


def parse_body(function: Function, text: str) -> Body:
    assert function.body_start is not None
    tokens = Tokens(text, function.body_start, function.body_line)
    open_scopes = [Scope(function.scope)]
    for variable in (*function.results, *function.parameters):
        _declare(open_scopes[0], variable.name, variable, variable.line)
    body = Body([*open_scopes], [])
    origins: dict[tuple[int, ...], tuple[int, int]] = {}
    source = None
    while len(open_scopes) > 1 or len(body.scopes) == 1:
        scope, line = open_scopes[-1], tokens.line
        if tokens.kind == "name" or tokens.text == "@":
            guard = _predicate(tokens) if tokens.accept("@") else None
            word = tokens.take_a("name")
            if guard is None and tokens.accept(":"):
                body.statements.append(label := _label(tokens))
                _declare(scope, word, label, line)
            else:
                modifiers = tuple(_directives(tokens))
                operands = _operands(tokens, ";", 0)
                instruction = Instruction(line, scope, guard, word, modifiers, operands, source)
                body.statements.append(instruction)
        elif tokens.accept("{"):
            open_scopes.append(Scope(scope))
            body.scopes.append(open_scopes[-1])
            if len(open_scopes) > _DEEPEST_SCOPE:
                raise unsupported(line, f"nesting of more than {_DEEPEST_SCOPE} scopes")
        elif tokens.accept("}"):
            open_scopes.pop()
        elif tokens.accept(".loc"):
            source = _location(tokens, origins) or source
        elif tokens.text in declarations.SPACES:
            for variable in declarations.variables(tokens):
                _declare(scope, variable.name, variable, line)
        elif tokens.text in (".pragma", ";"):
            tokens.skip_statement()
        else:
            raise tokens.unexpected("an instruction, a label or a declaration")
    return body


def _declare(scope: Scope, name: str, item: Variable | Label, line: int) -> None:
    if scope.names.setdefault(name, item) is not item:
        raise malformed(line, f"{name} is declared twice")


def _label(tokens: Tokens) -> Label:
    targets = []
    if tokens.text in (".callprototype", ".calltargets"):  # The call's arguments say as much.
        tokens.skip_statement()
    elif tokens.accept(".branchtargets"):
        while not tokens.accept(";"):
            targets.append(tokens.take_a("name"))
            tokens.accept(",")
    return Label(tuple(targets))


def _location(
    tokens: Tokens, origins: dict[tuple[int, ...], tuple[int, int]]
) -> tuple[int, int] | None:
    """Read a ``.loc``. Inlined code gets the line of the outermost call, which the user wrote."""
    place = tokens.integer(), tokens.integer(), tokens.integer()
    origin = place[:2]
    while tokens.accept(","):
        if tokens.take_a("name") == "inlined_at":
            caller = tokens.integer(), tokens.integer(), tokens.integer()
            origin = origins.get(caller, caller[:2])
        else:
            declarations.name_with_offset(tokens, tokens.take())
    origins[place] = origin
    return origin if origin[1] else None


def _directives(tokens: Tokens) -> Iterator[str]:
    while tokens.kind == "directive":
        yield tokens.take()[1:]


def _operands(tokens: Tokens, closing: str, depth: int) -> tuple[Operand, ...]:
    found: list[Operand] = []
    while not tokens.accept(closing):
        if found and not tokens.accept(","):
            raise tokens.unexpected(f"`,` or `{closing}`")
        operand = _operand(tokens, depth)
        if tokens.accept("|"):
            operand = Group("|", (operand, _operand(tokens, depth)))
        found.append(operand)
    return tuple(found)


def _predicate(tokens: Tokens) -> Operand:
    negated = tokens.accept("!")
    name = Name(tokens.take_a("name"))
    return Group("!", (name,)) if negated else name


def _operand(tokens: Tokens, depth: int) -> Operand:
    if tokens.text == "!":
        return _predicate(tokens)
    if tokens.kind == "name":
        return declarations.name_with_offset(
            tokens, ".".join([tokens.take(), *_directives(tokens)])
        )
    if tokens.text in _CLOSING and depth < _DEEPEST_OPERAND:
        mark = tokens.take()
        return Group(mark, _operands(tokens, _CLOSING[mark], depth + 1))
    return tokens.number()
