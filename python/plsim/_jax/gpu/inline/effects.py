"""What the lanes of a body do besides computing: accesses, barriers and fences."""

from __future__ import annotations

import contextlib
from collections.abc import Hashable, Iterator, Sequence
from typing import Any

import numpy as np

from plsim._jax.gpu import divergence
from plsim._jax.gpu.builder import Value
from plsim._jax.gpu.inline.lanes import (
    FLAG,
    INDEX,
    UNSIGNED_LESS,
    Item,
    Known,
    Lanes,
    is_same_in_all,
)
from plsim._jax.gpu.layouts import row_major_strides
from plsim._jax.ir_text import Type

_ALL = Known.of(True, FLAG)


class Effects:
    def __init__(self, lanes: Lanes) -> None:
        self._lanes, self._im = lanes, lanes.im
        self._active: Item = _ALL
        # An unrolled body loads one scale for each of its elements.
        self._loaded: dict[Hashable, Value] = {}
        self.has_stores = False
        self._is_after_barrier = True

    @contextlib.contextmanager
    def only_in(self, flags: Item = _ALL) -> Iterator[None]:
        """For a region, or for what only some lanes do."""
        outer, self._loaded = self._active, {}
        self._active = self._lanes.apply("arith.andi", [outer, flags], FLAG)
        yield
        self._active, self._loaded = outer, {}

    def synchronise(self, name: str, operands: Sequence[Item] = (), **attributes: Any) -> None:
        self._loaded.clear()
        lanes = self._lanes
        if name == "plsim.named_barrier":
            divergence.require_all_warps(self._im)
            self._is_after_barrier |= attributes["waits"]
        if name in ("plsim.wait_tmem", "plsim.tensor_fence"):
            self._im.require_blackwell("tcgen05")
        values = [lanes.uniform(each, "a barrier's number or count") for each in operands]
        is_active = lanes.uniform(self._active, "a barrier or fence under a condition")
        self._im.when(
            None if self._are_all_active() else is_active,
            lambda: self._im.op(name, values, **attributes),
        )

    def _are_all_active(self) -> bool:
        return isinstance(self._active, Known) and self._active.constant == 1

    def load(self, ref: Value, indices: Sequence[Item], count: int) -> Value:
        names = (
            x.name if isinstance(x, Value) else (x.table.shape, x.table.tobytes()) for x in indices
        )
        key = (ref.name, count, *names)
        if key not in self._loaded:
            operands = [ref, *self._by_lane(ref, indices, count)]
            result = Type(operands[1].shape, ref.dtype)
            value = self._im.value("plsim.lane_load", operands, result, **self._watching())
            is_uniform = count == 1 and self._are_all_active() and all(map(is_same_in_all, indices))
            self._loaded[key] = self._im.element(value, (0, 0)) if is_uniform else value
        return self._loaded[key]

    def store(self, item: Item, ref: Value, indices: Sequence[Item], count: int) -> None:
        divergence.require_all_warps(self._im)
        self._loaded.clear()
        operands = [self._lanes.columns(item), ref, *self._by_lane(ref, indices, count)]
        self._im.op("plsim.lane_store", operands, **self._watching())

    def _watching(self) -> dict[str, bool]:
        """The attribute with which the engine looks for races between the warps."""
        is_first, self._is_after_barrier = self._is_after_barrier, False
        return {"after_barrier": is_first} if self.has_stores else {}

    def _by_lane(self, ref: Value, indices: Sequence[Item], count: int) -> list[Value]:
        """The row-major positions, with -1 for one outside the ref, and the flags of the lanes."""
        lanes = self._lanes
        if count > 1:
            steps = lanes.im.constant(np.arange(count)[:, None], INDEX)
            last = lanes.apply("arith.addi", [indices[-1], lanes.columns(steps)], INDEX)
            indices = [*indices[:-1], last]
        position: Item = Known.of(0, INDEX)
        is_inside: Item = _ALL
        for index, size, stride in zip(
            indices, ref.shape, row_major_strides(ref.shape), strict=True
        ):
            offset = lanes.apply("arith.muli", [index, Known.of(stride, INDEX)], INDEX)
            position = lanes.apply("arith.addi", [position, offset], INDEX)
            limit = Known.of(size, INDEX)
            fits = lanes.apply("arith.cmpi", [index, limit], FLAG, predicate=UNSIGNED_LESS)
            is_inside = lanes.apply("arith.andi", [is_inside, fits], FLAG)
        position = lanes.apply("arith.select", [is_inside, position, Known.of(-1, INDEX)], INDEX)
        return [lanes.columns(position, count), lanes.columns(self._active, count)]
