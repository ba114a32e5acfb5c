"""What a value of one lane is in all the lanes of a thread, and the ops on those."""

from __future__ import annotations

import dataclasses
import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from plsim._jax.gpu.builder import I32, Value
from plsim._jax.gpu.divergence import WARPS
from plsim._jax.gpu.importer import Importer
from plsim._jax.gpu.layouts import LANES
from plsim._jax.ir_text import Type
from plsim._jax.private import dtypes

WARP_LANES = LANES // WARPS
INDEX = np.dtype(np.int64)
FLAG = np.dtype(np.bool_)
Table = np.ndarray[Any, np.dtype[np.int64]]


def bits_of(dtype: Any) -> int:
    return 1 if dtype == FLAG else int(dtypes.itemsize_bits(dtype))


@dataclasses.dataclass(frozen=True)
class Known:
    """An integer that follows from the thread id alone. Most addresses do, and cost no op."""

    table: Table  # broadcasts to [thread, lane]; sign-extended
    dtype: Any

    @classmethod
    def of(cls, values: Any, dtype: Any) -> Known:
        unused = 64 - bits_of(dtype)
        return cls(np.atleast_2d(values).astype(np.int64) << unused >> unused, dtype)

    @property
    def unsigned(self) -> Any:
        return self.table.astype(np.uint64) & np.uint64(2 ** bits_of(self.dtype) - 1)

    @property
    def constant(self) -> int | None:
        first = self.unsigned.flat[0]
        return int(first) if (self.unsigned == first).all() else None


# A Value is a scalar if all lanes agree. Otherwise it has a column for each lane.
Item = Known | Value


def is_same_in_all(item: Item) -> bool:
    """In all the lanes of each thread."""
    return (
        bool((item.table == item.table[:, :1]).all()) if isinstance(item, Known) else not item.shape
    )


_SIGNLESS: dict[str, Callable[..., Any]] = {
    "arith.addi": operator.add,
    "arith.subi": operator.sub,
    "arith.muli": operator.mul,
    "arith.andi": operator.and_,
    "arith.ori": operator.or_,
    "arith.xori": operator.xor,
    "arith.select": np.where,
    "arith.extsi": operator.pos,
    "arith.trunci": operator.pos,
}
_UNSIGNED: dict[str, Callable[..., Any]] = {
    "arith.divui": operator.floordiv,
    "arith.remui": operator.mod,
    "arith.shli": operator.lshift,
    "arith.shrui": operator.rshift,
    "arith.extui": operator.pos,
}
_ORDERS = [operator.lt, operator.le, operator.gt, operator.ge]
_COMPARISONS = [operator.eq, operator.ne, *_ORDERS, *_ORDERS]  # the last four have no sign
EQUAL, NOT_EQUAL, LESS, AT_LEAST, UNSIGNED_LESS = 0, 1, 2, 5, 6


def _folded(name: str, operands: Sequence[Known], predicate: int | None) -> Any:
    """None for what the engine must do, such as a division by zero."""
    signed, unsigned = [each.table for each in operands], [each.unsigned for each in operands]
    if name == "arith.cmpi" and predicate is not None:
        return _COMPARISONS[predicate](*(unsigned if predicate >= UNSIGNED_LESS else signed))
    if name in _SIGNLESS:
        return _SIGNLESS[name](*signed)
    is_open = (name in ("arith.divui", "arith.remui") and not unsigned[1].all()) or (
        name.startswith("arith.sh") and (unsigned[1] >= bits_of(operands[0].dtype)).any()
    )
    return _UNSIGNED[name](*unsigned) if name in _UNSIGNED and not is_open else None


class Lanes:
    def __init__(self, im: Importer) -> None:
        self.im = im
        self.count = LANES if im.warp_axis is None else WARP_LANES
        self.block_size = im.geometry.warpgroups * LANES
        self.thread_ids = Known.of(np.arange(self.block_size).reshape(-1, self.count), INDEX)

    def value(self, item: Item) -> Value:
        if isinstance(item, Value):
            return item
        im, table = self.im, item.table
        is_uniform = is_same_in_all(item)
        rows = table[:1] if (table == table[:1]).all() else table
        first, *others = (
            im.constant(row[0] if is_uniform else row[None], item.dtype) for row in rows
        )
        for number, other in enumerate(others, 1):
            is_it = self.apply(
                "arith.cmpi", [self._thread(), im.constant(number)], FLAG, predicate=EQUAL
            )
            first = im.value("arith.select", [self.value(is_it), other, first], first.type)
        return first

    def _thread(self) -> Value:
        index = self.im.index("warpgroup")
        if self.count == LANES:
            return index
        first_warp = self.im.value("arith.muli", [index, self.im.constant(WARPS)], I32)
        return self.im.value("arith.addi", [first_warp, self.im.index("warp")], I32)

    def columns(self, item: Item, rows: int = 1) -> Value:
        value = self.value(item)
        return self.im.broadcast(value, (max(rows, *value.shape[:1], 1), self.count))

    def uniform(self, item: Item, what: str) -> Value:
        value = self.value(item)
        if value.shape:
            self.im.refuse(f"plsim has no model of {what} that may differ between lanes")
        return value

    def apply(self, name: str, operands: Sequence[Item], dtype: Any, **attributes: Any) -> Item:
        """An elementwise op."""
        known = [each for each in operands if isinstance(each, Known)]
        if len(known) == len(operands):
            table = _folded(name, known, attributes.get("predicate"))
            if table is not None:
                return Known.of(table, dtype)
        values = list(map(self.value, operands))
        shape = max(each.shape for each in values)
        values = [self.im.broadcast(each, shape) for each in values]
        return self.im.value(name, values, Type(shape, dtype), **attributes)

    def resized(self, integer: Item, dtype: Any, is_signed: bool) -> Item:
        if bits_of(integer.dtype) == bits_of(dtype):
            return integer
        extend = "arith.extsi" if is_signed else "arith.extui"
        name = extend if bits_of(dtype) > bits_of(integer.dtype) else "arith.trunci"
        return self.apply(name, [integer], dtype)

    def as_type(self, item: Item, dtype: Any) -> Item:
        """The same bits. The lowest bits of a wide element are the first of its narrow ones."""
        same_width = bits_of(item.dtype) == bits_of(dtype)
        if str(Type((), item.dtype)) == str(Type((), dtype)):
            return item
        if same_width:
            return self.apply("arith.bitcast", [item], dtype)
        columns = self.columns(item)
        rows = columns.shape[0] * bits_of(item.dtype) // bits_of(dtype)
        return self.im.value("tpu.bitcast", [columns], Type((rows, self.count), dtype))

    def rows(self, item: Item, start: int, count: int = 1) -> Value:
        return self.im.part(self.columns(item), (start, 0), (count, self.count))

    def joined(self, items: Sequence[Item]) -> Value:
        parts = list(map(self.columns, items))
        if len(parts) == 1:
            return parts[0]
        result = parts[0].type.with_shape((sum(each.shape[0] for each in parts), self.count))
        return self.im.value("tpu.concatenate", parts, result, dimension=0)

    def from_lanes(self, item: Item, sources: Known) -> Item:
        """What the lane `sources` of each lane's own warp holds."""
        lanes = np.arange(self.count)
        indices = lanes - lanes % WARP_LANES + sources.table % WARP_LANES
        if isinstance(item, Known):
            table, indices = np.broadcast_arrays(item.table, indices)
            return Known(np.take_along_axis(table, indices, 1), item.dtype)
        if not item.shape:
            return item
        picked = self.columns(Known.of(indices, np.dtype(np.int32)), item.shape[0])
        return self.im.value("tpu.dynamic_gather", [item, picked], item.type, dimensions=[1])

    def vote(self, flags: Item, by_all: bool) -> Value:
        def outcome(flags: Any) -> Any:
            counts = flags.astype(np.int32).sum(1, np.int32, keepdims=True)
            return counts == WARP_LANES if by_all else counts > 0

        rows = self.im.reshape(self.columns(flags), (self.count // WARP_LANES, WARP_LANES))
        outcomes = self.im.broadcast(self.im.expand(outcome, rows), rows.shape)
        return self.im.reshape(outcomes, (1, math.prod(rows.shape)))
