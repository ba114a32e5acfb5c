"""Kernel IR as lines of text, and the edits that mutants are made of."""

from __future__ import annotations

import dataclasses
import functools
import re
from collections.abc import Iterator, Sequence

from plsim import _core

_ACCESSES = re.compile(r".*(load|store|enqueue_dma|\.wgmma|atomic|load_reduce)")
_SPLATS = re.compile(r"vector\.(broadcast|shape_cast|splat)")
_OP = re.compile(r'( *)(?:%([^=]+) = )?"([\w.]+)"\(([^)]*)\)')
_VALUE = re.compile(r"%\w+")
_LOCATION = re.compile(r'"([^"]+)":(\d+):\d+')
_TYPE = re.compile(r"\w+<(?:[^<>]|<[^<>]*>)*>|[!.\w]+")


@dataclasses.dataclass(eq=False)
class Op:
    name: str
    results: list[str]
    operands: list[str]
    begin: int
    end: int  # past its last line
    siblings: list[Op]  # the ops of its block, itself among them
    nested: list[Op]  # itself, and all that its regions hold


class Kernel:
    """The printed form has one op to a line, and indents regions."""

    def __init__(self, ir: str) -> None:
        self.lines = _core.reprint(ir).splitlines()
        self.ops: list[Op] = []
        ending_at: dict[int, Op] = {}
        enclosing: list[Op] = []
        for begin, line in enumerate(self.lines):
            if not (match := _OP.match(line)):
                continue
            indent, results, name, operands = match.groups()
            inside = (indent + " ", indent + "^")
            last = begin
            while self.lines[last].endswith("{") or self.lines[last].startswith(inside):
                last += 1
            siblings = ending_at[begin].siblings if begin in ending_at else []
            defined = _VALUE.findall(f"%{results}") if results else []
            op = Op(name, defined, _VALUE.findall(operands), begin, last + 1, siblings, [])
            siblings.append(op)
            self.ops.append(op)
            ending_at[op.end] = op
            enclosing = [*(outer for outer in enclosing if outer.end > begin), op]
            for outer in enclosing:
                outer.nested.append(op)
        self._definitions = {result: op for op in self.ops for result in op.results}
        self._used = {operand for op in self.ops for operand in op.operands}

    def location(self, op: Op) -> tuple[str, int]:
        found = _LOCATION.search(self.lines[op.begin])
        return (found[1], int(found[2])) if found else ("IR", op.begin + 1)

    def types(self, op: Op) -> list[str]:
        """Of the operands, and then the results, of an op with no region."""
        return _TYPE.findall(self.lines[op.begin].partition(" : (")[2].partition(" loc(")[0])

    @functools.cached_property
    def parameters(self) -> dict[str, str]:
        """The type of each of the kernel's own."""
        header = next(line for line in self.lines if line.lstrip().startswith("^"))
        return dict(re.findall(rf"(%\w+): ({_TYPE.pattern})", header))

    def is_constant(self, value: str) -> bool:
        op = self._definitions.get(value)
        if op and _SPLATS.fullmatch(op.name):
            return self.is_constant(op.operands[0])
        return op is not None and op.name == "arith.constant"

    def is_dead(self, op: Op) -> bool:
        """Every store of a TPU kernel comes with a load whose result is not used."""
        return bool(op.results) and self._used.isdisjoint(op.results)

    def root(self, value: str) -> str:
        """The parameter or allocation that a ref views."""
        op = self._definitions.get(value)
        if op and op.operands and re.search(r"-> \(?memref", self.lines[op.begin]):
            return self.root(op.operands[0])
        return value

    def _is_accumulator(self, value: str) -> bool:
        op = self._definitions.get(self.root(value))
        return op is not None and 'owner = "thread"' in self.lines[op.begin]

    def _accesses(self, op: Op) -> Iterator[Op]:
        return (x for x in op.nested if _ACCESSES.fullmatch(x.name) and not self.is_dead(x))

    def touches(self, op: Op, buffer: str) -> bool:
        return any(buffer in map(self.root, access.operands) for access in self._accesses(op))

    def touches_memory(self, op: Op) -> bool:
        """Accumulators are a thread's own registers, so passing only those would be too tame."""
        return any(not self._is_accumulator(access.operands[-1]) for access in self._accesses(op))

    def moved(self, ops: list[Op], before_line: int | None) -> str:
        """The text with `ops` put before a line, or left out."""
        taken = [number for op in ops for number in range(op.begin, op.end)]
        order = sorted(set(range(len(self.lines))).difference(taken))
        if before_line is not None:
            place = order.index(before_line)
            order[place:place] = taken
        return "\n".join(self.lines[number] for number in order)

    def edited(self, op: Op, before: Sequence[str], operands: Sequence[str]) -> str:
        """The text with other operands for `op`, and more lines before it."""
        line = self.lines[op.begin].replace(
            f"({', '.join(op.operands)})", f"({', '.join(operands)})", 1
        )
        return "\n".join([*self.lines[: op.begin], *before, line, *self.lines[op.begin + 1 :]])
