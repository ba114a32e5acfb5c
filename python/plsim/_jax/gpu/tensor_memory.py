"""Where refs lie in tensor memory.

A ref of its own is kept in its logical order. The members of a RefUnion are views of the cells that
the hardware gives them, since they overlap by column.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import jax

from plsim._jax.gpu.builder import Value
from plsim._jax.gpu.importer import Importer
from plsim._jax.gpu.layouts import Distribution, row_major_strides
from plsim._jax.ir_text import Type
from plsim._jax.private import dtypes

_COLUMN_ALIGNMENT = 4
_CELL_BYTES = 4
_FEWEST_COLUMNS = 32


def columns_of(aval: Any) -> int:
    """Leading dimensions lie side by side."""
    *batch, rows, width = aval.shape
    bits = dtypes.itemsize_bits(aval.dtype)
    columns: int = aval.layout.cols_in_shape((rows, math.prod(batch) * width), bits)
    return columns + -columns % _COLUMN_ALIGNMENT


def reserved_columns(peak: int) -> int:
    return max(_FEWEST_COLUMNS, 1 << (peak - 1).bit_length())


def member_offsets(union: Any) -> tuple[int, list[int]]:
    """The columns of a RefUnion, and where each member starts."""
    offsets, columns = [], 0
    for group in union.refs:
        offset = 0
        for member in jax.tree.leaves(group):
            offsets.append(offset)
            offset += columns_of(member)
        columns = max(columns, offset)
    return columns, offsets


def member_view(im: Importer, union: Value, member: Type, layout: Any, column: int) -> Value:
    if dtypes.itemsize_bits(member.dtype) < 8:
        im.refuse("plsim has no model of a RefUnion with elements of less than a byte")
    parts = Distribution.of(layout, member.shape)
    steps = [(parts.within_register, member.dtype.itemsize)]
    for dimensions, unit in (
        (parts.registers, _CELL_BYTES),
        (parts.lanes, union.shape[1] * _CELL_BYTES),
    ):
        strides = row_major_strides([each.size for each in dimensions])
        steps += [(each, unit * stride) for each, stride in zip(dimensions, strides, strict=True)]
    steps.sort(key=lambda step: -step[0].stride)
    kept = [(each.size, stride) for each, stride in steps if each.stride and each.size > 1]
    sizes, strides = _merged(kept, member.shape[-1])
    # Scales have copies in other lanes, which this view leaves out.
    has_copies = any(not each.stride for each in parts.lanes)
    view = im.value(
        "plsim.alias",
        [union],
        member.with_shape(sizes),
        offset=column * _CELL_BYTES,
        strides=strides,
        layout=2 + column if has_copies else 1,
    )
    return im.reshape(view, member.shape)


def _merged(steps: Sequence[tuple[int, int]], width: int) -> tuple[list[int], list[int]]:
    """As few dimensions as have the same addresses, with rows kept apart from columns."""
    sizes: list[int] = []
    strides: list[int] = []
    for size, stride in reversed(steps):
        if sizes and stride == sizes[0] * strides[0] and math.prod(sizes) != width:
            sizes[0] *= size
        else:
            sizes, strides = [size, *sizes], [stride, *strides]
    return sizes, strides
