"""Calls of the engine's handlers that only compute one array from others."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import jax
import numpy as np
from jax.experimental.custom_partitioning import custom_partitioning

from plsim._jax.private import core, mlir, sharding_impls, xla_client


@dataclasses.dataclass(frozen=True)
class Operand:
    value: Any
    dtype: Any
    axes: str  # a letter for each dimension, as in einsum


def call(
    ctx: Any,
    target: str,
    operands: Sequence[Operand],
    dtype: Any,
    axes: str,
    splits: str,
    **attributes: str,
) -> Any:
    """The result has `dtype` and `axes`. Devices may share out the work along `splits`."""

    def result_for(shapes: Iterable[Sequence[int]]) -> Any:
        sizes: dict[str, int] = {}
        for operand, shape in zip(operands, shapes, strict=True):
            sizes.update(zip(operand.axes, shape, strict=True))
        return core.ShapedArray(tuple(sizes[axis] for axis in axes), dtype)

    def compute(*arrays: Any) -> Any:
        result = result_for(array.shape for array in arrays)  # which may be shards
        call: Callable[..., Any] = jax.ffi.ffi_call(target, result)
        return call(*arrays, **attributes)

    avals = [core.ShapedArray(tuple(each.value.type.shape), each.dtype) for each in operands]
    context, function = ctx.module_context.axis_context, compute
    is_sharded = isinstance(context, sharding_impls.ShardingContext) and context.num_devices > 1
    if is_sharded and splits and context.num_devices <= jax.device_count():
        # JAX gives a lowering its devices only if it knows that they are needed. Any will do.
        context = dataclasses.replace(
            context, device_assignment=tuple(jax.devices()[: context.num_devices])
        )
        ctx = ctx.replace(module_context=ctx.module_context.replace(axis_context=context))
        function = _splittable(
            compute, context.device_assignment, [each.axes for each in operands], axes, splits
        )
    out = result_for(aval.shape for aval in avals)
    lower = mlir.lower_fun(function, multiple_results=False)
    plain = ctx.replace(avals_in=avals, avals_out=[out], tokens_in=mlir.TokenSet(), tokens_out=None)
    return lower(plain, *(each.value for each in operands))[0]


def _split_alike(result: Any, result_axes: str, axes: str, splits: str) -> Any:
    """The HloSharding of an array that is split as `result` is, along the axes in `splits`."""
    kept = [axis for axis in axes if axis in splits]
    if not (result.is_tiled() and kept):
        return xla_client.HloSharding.replicate()
    tiles = np.reshape(result.tile_assignment_devices(), result.tile_assignment_dimensions())
    counts = [tiles.shape[result_axes.index(axis)] if axis in kept else 1 for axis in axes]
    ordered = np.moveaxis(tiles, list(map(result_axes.index, kept)), range(len(kept)))
    return xla_client.HloSharding.subgroup_with_device_ordering(
        np.ascontiguousarray(ordered.reshape(*counts, -1)), [xla_client.OpSharding.Type.REPLICATED]
    )


def _splittable(
    compute: Any, devices: Sequence[Any], operands: Sequence[str], result: str, splits: str
) -> Any:
    """Without this, XLA would have every device compute all of the result."""

    def partition(mesh: Any, _operands: Any, out: Any) -> Any:
        wanted = out.sharding._to_xla_hlo_sharding(len(result))
        parts = wanted.tile_assignment_dimensions() if wanted.is_tiled() else [1] * len(result)
        even = [x for x, size, n in zip(result, out.shape, parts, strict=False) if size % n == 0]

        def sharding(axes: str) -> Any:
            along = "".join(axis for axis in even if axis in splits)
            return sharding_impls.GSPMDSharding(devices, _split_alike(wanted, result, axes, along))

        return mesh, compute, sharding(result), tuple(map(sharding, operands))

    function = custom_partitioning(compute)
    whole = [axis for axis in dict.fromkeys("".join(operands)) if axis not in splits]
    function.def_partition(
        partition,
        decode_shardings=False,
        sharding_rule=f"{', '.join(' '.join(each) for each in operands)} -> {' '.join(result)}",
        need_replication_factors=tuple(whole),
    )
    return function
