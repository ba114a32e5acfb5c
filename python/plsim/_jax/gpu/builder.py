"""Writes the kernel IR, op by op."""

from __future__ import annotations

import contextlib
import dataclasses
import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from plsim._jax import ir_text
from plsim._jax.ir_text import Type, Verbatim

I32 = Type((), np.dtype(np.int32))
BOOL = Type((), np.dtype(np.bool_))


@dataclasses.dataclass(frozen=True)
class Value:
    name: str
    type: Type

    @property
    def shape(self) -> tuple[int, ...]:
        return self.type.shape

    @property
    def dtype(self) -> Any:
        return self.type.dtype


Region = list[str]


class Builder:
    def __init__(self) -> None:
        self.location = "unknown"
        self._lines: Region = []
        self._numbers = itertools.count()
        self._is_hashed = True

    @contextlib.contextmanager
    def unhashed(self, is_so: bool = True) -> Iterator[None]:
        """For ops that the first release left out, so that the schedules it stored still fit."""
        before, self._is_hashed = self._is_hashed, self._is_hashed and not is_so
        yield
        self._is_hashed = before

    def op(
        self,
        name: str,
        operands: Sequence[Value] = (),
        results: Sequence[Type] = (),
        regions: Sequence[Region] = (),
        /,
        **attributes: Any,
    ) -> list[Value]:
        values = [self._new_value(result) for result in results]
        attributes["plsim.unhashed"] = None if self._is_hashed else True
        line = ", ".join(value.name for value in values) + " = " if values else ""
        line += f'"{name}"({", ".join(operand.name for operand in operands)})'
        for index, region in enumerate(regions):
            self._lines.append(line + (", {" if index else " ({"))
            self._lines += region
            line = "}" if index + 1 < len(regions) else "})"
        if any(value is not None for value in attributes.values()):
            line += f" {ir_text.dictionary(attributes)}"
        taken = ", ".join(str(operand.type) for operand in operands)
        self._lines.append(
            f"{line} : ({taken}) -> ({', '.join(map(str, results))}) loc({self.location})"
        )
        return values

    def value(
        self, name: str, operands: Sequence[Value], result: Type, /, **attributes: Any
    ) -> Value:
        return self.op(name, operands, [result], **attributes)[0]

    def region(
        self,
        arguments: Sequence[Type],
        body: Callable[..., Sequence[Value]],
        terminator: str | None = "scf.yield",
        names: Sequence[str] = (),
    ) -> Region:
        """Calls `body` with the region's arguments; the terminator takes what it returns."""
        outer, location = self._lines, self.location
        self._lines = []
        values = [self._new_value(argument) for argument in arguments]
        yielded = body(*values)
        self.location = location
        if terminator:
            self.op(terminator, yielded)
        lines, self._lines = self._lines, outer
        declared = ", ".join(
            f"{value.name}: {value.type}" + (f" loc({ir_text.quote(name)})" if name else "")
            for value, name in itertools.zip_longest(values, names)
        )
        return ([f"^bb0({declared}):"] if values else []) + [f"  {line}" for line in lines]

    def text(self) -> str:
        return "\n".join(self._lines) + "\n"

    def constant(self, value: Any, dtype: Any = np.int32) -> Value:
        array = np.asarray(value).astype(dtype)
        result = Type(array.shape, array.dtype)
        if array.shape:
            literal = f'dense<"0x{array.tobytes().hex()}">'
        elif result.dtype.kind in "iub":
            literal = str(int(array))
        else:
            literal = hex(int.from_bytes(array.tobytes(), "little"))
        return self.value("arith.constant", [], result, value=Verbatim(f"{literal} : {result}"))

    def reshape(self, value: Value, shape: Sequence[int]) -> Value:
        if value.shape == tuple(shape):
            return value
        name = "vector.shape_cast" if value.type.space is None else "tpu.memref_reshape"
        return self.value(name, [value], value.type.with_shape(shape))

    def transpose(self, value: Value, permutation: Sequence[int]) -> Value:
        name = "vector.transpose" if value.type.space is None else "plsim.transpose"
        result = value.type.with_shape([value.shape[axis] for axis in permutation])
        return self.value(name, [value], result, permutation=tuple(permutation))

    def part(self, value: Value, starts: Sequence[int], sizes: Sequence[int]) -> Value:
        if value.shape == tuple(sizes):
            return value
        attributes = {"offsets": starts, "sizes": sizes, "strides": [1] * len(sizes)}
        result = value.type.with_shape(sizes)
        return self.value("vector.extract_strided_slice", [value], result, **attributes)

    def element(self, value: Value, position: Sequence[int]) -> Value:
        if not value.shape:
            return value
        result = value.type.with_shape(())
        return self.value("vector.extract", [value], result, static_position=position)

    def broadcast(self, value: Value, shape: Sequence[int]) -> Value:
        if value.shape == tuple(shape):
            return value
        return self.value("vector.broadcast", [value], value.type.with_shape(shape))

    def when(self, condition: Value | None, body: Callable[[], object]) -> None:
        if condition is None:
            body()
            return

        def without_results() -> list[Value]:
            body()
            return []

        self.op("scf.if", [condition], [], [self.region([], without_results), []])

    def _new_value(self, value_type: Type) -> Value:
        return Value(f"%{next(self._numbers)}", value_type)
