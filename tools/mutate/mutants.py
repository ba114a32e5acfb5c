"""Makes buggy variants of kernel IR, each with one op dropped, moved or given another operand."""

from __future__ import annotations

import dataclasses
import re
from collections.abc import Callable, Iterator

from tools.mutate.kernel import Kernel, Op

_WAITS = re.compile(r"tpu\.(wait_dma2?|sem_wait)|plsim\.(semaphore_wait|barrier_wait|wait_\w+)")
_RELEASES = re.compile(r"tpu\.sem_signal|plsim\.(semaphore_signal|barrier_arrive|commit_\w+)")
_STORES = re.compile(r"(vector|memref|plsim)\.store|tpu\.vector_store")
_INDEXERS = re.compile(rf"tpu\.memref_slice|plsim\.slice|(vector|memref)\.load|{_STORES.pattern}")
# Not the caller's arrays, and not the rows of one tile.
_SLOTTED = re.compile(r"memref<(\d+)x(?!.*<(hbm|gmem|any)>|\d+x[a-z].*<vmem>)")
_MOST_SLOTS = 8
_TRAP = [
    '%trap = "arith.constant"() <{value = false}> : () -> i1',
    '"cf.assert"(%trap) <{msg = "reached"}> : (i1) -> ()',
]


@dataclasses.dataclass(frozen=True)
class Mutant:
    change: str  # a key of CHANGES
    op: str
    file: str
    line: int
    _kernel: Kernel = dataclasses.field(repr=False, compare=False)
    _target: Op = dataclasses.field(repr=False, compare=False)

    def ir(self) -> str | None:
        """None if the op has nowhere to go."""
        return CHANGES[self.change](self._kernel, self._target)

    def probe(self) -> str:
        """The original, with an assertion that fails if the op is reached."""
        return self._kernel.edited(self._target, _TRAP, self._target.operands)


def _delayed(kernel: Kernel, op: Op) -> str | None:
    """A wait goes past the next access, and a store past the next one to its own buffer."""
    for other in op.siblings[op.siblings.index(op) + 1 :]:
        if (
            kernel.touches(other, kernel.root(op.operands[1]))
            if _STORES.fullmatch(op.name)
            else kernel.touches_memory(other)
        ):
            return kernel.moved([op], other.end)
    return None


def _hastened(kernel: Kernel, op: Op) -> str | None:
    """The op goes before the previous access, with the ops that compute its operands."""
    group, needed = [op], set(op.operands)
    for other in reversed(op.siblings[: op.siblings.index(op)]):
        is_needed = not needed.isdisjoint(other.results)
        if kernel.touches_memory(other):
            return None if is_needed else kernel.moved(group, other.begin)
        if is_needed:
            group.insert(0, other)
            needed.update(operand for inner in other.nested for operand in inner.operands)
    return None


def _ref_position(op: Op) -> int:
    """Its indices come after it."""
    return 1 if _STORES.fullmatch(op.name) else 0


def _with_next_index(kernel: Kernel, op: Op, position: int, modulus: int | None = None) -> str:
    kind, operands = kernel.types(op)[position], list(op.operands)
    signature = f"({kind}, {kind}) -> {kind}"
    lines = [
        f'%one = "arith.constant"() <{{value = 1 : {kind}}}> : () -> {kind}',
        f'%next = "arith.addi"({operands[position]}, %one) : {signature}',
        f'%slots = "arith.constant"() <{{value = {modulus or 1} : {kind}}}> : () -> {kind}',
        f'%slot = "arith.remsi"(%next, %slots) : {signature}',
    ]
    operands[position] = "%slot" if modulus else "%next"
    return kernel.edited(op, lines, operands)


def _slots(kernel: Kernel, op: Op) -> int | None:
    """How many buffers, barriers or semaphores the op picks one of."""
    types, position = kernel.types(op), _ref_position(op)
    whole = _SLOTTED.match(types[position])
    part = types[0] if position else types[-1]
    is_one = re.match(r"\w+<1x", part) and len(op.operands) > position + 1
    return int(whole[1]) if whole and is_one and 1 < int(whole[1]) <= _MOST_SLOTS else None


def _other_semaphore(kernel: Kernel, op: Op) -> tuple[int, str] | None:
    for position, operand in enumerate(op.operands):
        kind = kernel.parameters.get(operand, "")
        others = [x for x, theirs in kernel.parameters.items() if theirs == kind and x != operand]
        if "semaphore" in kind and others:
            return position, others[0]
    return None


def _swapped(kernel: Kernel, op: Op) -> str | None:
    if _INDEXERS.fullmatch(op.name) and (slots := _slots(kernel, op)):
        return _with_next_index(kernel, op, _ref_position(op) + 1, slots)
    if other := _other_semaphore(kernel, op):
        position, semaphore = other
        return kernel.edited(
            op, [], [*op.operands[:position], semaphore, *op.operands[position + 1 :]]
        )
    return None


def _computed_index(kernel: Kernel, op: Op) -> int | None:
    """The position of the first that is no constant."""
    types = kernel.types(op)
    for position in range(_ref_position(op) + 1, len(op.operands)):
        if types[position] in ("i32", "index") and not kernel.is_constant(op.operands[position]):
            return position
    return None


def _shifted(kernel: Kernel, op: Op) -> str | None:
    position = _computed_index(kernel, op)
    return None if position is None else _with_next_index(kernel, op, position)


CHANGES: dict[str, Callable[[Kernel, Op], str | None]] = {
    "drop": lambda kernel, op: kernel.moved([op], None),
    "delay": _delayed,
    "hasten": _hastened,
    "swap": _swapped,
    "shift": _shifted,
}


def _changes_of(kernel: Kernel, op: Op) -> Iterator[str]:
    if _WAITS.fullmatch(op.name) or (
        _STORES.fullmatch(op.name) and kernel.is_constant(op.operands[0])
    ):
        yield from ("drop", "delay")
    if _RELEASES.fullmatch(op.name):
        yield from ("drop", "hasten")
    is_indexer = _INDEXERS.fullmatch(op.name)
    if (is_indexer and _slots(kernel, op)) or _other_semaphore(kernel, op):
        yield "swap"
    elif is_indexer and _computed_index(kernel, op):
        yield "shift"


def mutants_of(ir: str) -> Iterator[Mutant]:
    kernel = Kernel(ir)
    for op in kernel.ops[0].nested[1].nested:  # those of the kernel, but not of its index maps
        for change in () if kernel.is_dead(op) else _changes_of(kernel, op):
            yield Mutant(change, op.name, *kernel.location(op), kernel, op)
