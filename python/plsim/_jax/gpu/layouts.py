"""How a layout of Mosaic GPU deals an array out to the lanes of a warpgroup, or of TMEM."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Sequence
from typing import Any

from plsim._jax.gpu.builder import Builder, Value

LANES = 128
_WARP = 32


@dataclasses.dataclass(frozen=True)
class Dimension:
    size: int
    stride: int  # in the row-major array; 0 where the layout holds copies


@dataclasses.dataclass(frozen=True)
class Distribution:
    """Each part counts in mixed radix, with its first dimension the slowest."""

    registers: Sequence[Dimension]
    within_register: Dimension
    lanes: Sequence[Dimension]

    @classmethod
    def of(cls, layout: Any, shape: Sequence[int]) -> Distribution:
        if not hasattr(layout, "tiling"):
            width = layout.vec_size
            registers = Dimension(math.prod(shape) // (LANES * width), LANES * width)
            return cls([registers], Dimension(width, 1), [Dimension(LANES, width)])
        sizes = layout.tiling.tile_shape(tuple(shape))
        strides = layout.tiling.tile_strides(tuple(row_major_strides(shape)))
        dimensions = list(map(Dimension, sizes, strides))
        of_lanes = (*layout.warp_dims, *layout.lane_dims)
        taken = {
            each % len(sizes) for each in (*of_lanes, layout.vector_dim) if isinstance(each, int)
        }
        return cls(
            [each for index, each in enumerate(dimensions) if index not in taken],
            dimensions[layout.vector_dim],
            [dimensions[x] if isinstance(x, int) else Dimension(x.times, 0) for x in of_lanes],
        )

    @property
    def _dimensions(self) -> list[Dimension]:
        return [x for x in (*self.registers, self.within_register, *self.lanes) if x.size > 1]

    def dealt(self, builder: Builder, array: Value) -> Value:
        """A column for each lane, which holds its registers one after another."""
        dimensions = self._dimensions
        real = [each for each in dimensions if each.stride]
        ordered = sorted(real, key=lambda each: -each.stride)
        array = builder.reshape(array, [each.size for each in ordered] or [1])
        array = builder.transpose(array, list(map(ordered.index, real)) or [0])
        array = builder.reshape(array, [each.size if each.stride else 1 for each in dimensions])
        array = builder.broadcast(array, [each.size for each in dimensions])
        return builder.reshape(array, (math.prod(array.shape) // LANES, LANES))

    def gathered(self, builder: Builder, columns: Value, shape: Sequence[int]) -> Value:
        """The inverse of `dealt`, from the first of any copies."""
        dimensions = self._dimensions
        real = [each for each in dimensions if each.stride]
        array = builder.reshape(columns, [each.size for each in dimensions])
        firsts = [each.size if each.stride else 1 for each in dimensions]
        array = builder.part(array, [0] * len(firsts), firsts)
        array = builder.reshape(array, [each.size for each in real] or [1])
        order = sorted(range(len(real)), key=lambda index: -real[index].stride)
        return builder.reshape(builder.transpose(array, order or [0]), shape)


def first_access(layout: Any, shape: Sequence[int]) -> dict[str, Any]:
    """As attributes: where the lanes of a warp start, and how many such accesses there are."""
    layout = layout.to_mgpu()
    if not hasattr(layout, "tiling") and not hasattr(layout, "vec_size"):
        return {}
    distribution = Distribution.of(layout, shape)
    starts = [0]
    for dimension in distribution.lanes:
        starts = [at + i * dimension.stride for at in starts for i in range(dimension.size)]
    return {
        "lane_starts": starts[:_WARP],
        "lane_elements": distribution.within_register.size,
        "warp_accesses": LANES // _WARP * math.prod(x.size for x in distribution.registers),
    }


def row_major_strides(shape: Sequence[int]) -> list[int]:
    return [math.prod(shape[axis + 1 :]) for axis in range(len(shape))]
