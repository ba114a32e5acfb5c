"""The rule for inline_mgpu: runs its body, and translates the MLIR that the body emits.

The body is written for one lane. Its ops become ops on vectors that have a column for each lane.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, NoReturn

import jax
import numpy as np

from plsim._jax.gpu import divergence
from plsim._jax.gpu.builder import Value
from plsim._jax.gpu.importer import Importer, rule
from plsim._jax.gpu.inline.lanes import WARP_LANES, Item, Lanes
from plsim._jax.gpu.inline.translation import Translation
from plsim._jax.gpu.layouts import Distribution
from plsim._jax.gpu.refs import view
from plsim._jax.ir_text import Type
from plsim._jax.private import core, func, ir, mgpu, state_types


class _NoLaunchContext:
    def __init__(self, im: Importer) -> None:
        self._im = im

    def __getattr__(self, name: str) -> NoReturn:
        self._im.refuse(f"plsim has no model of the launch context's `{name}`")


@rule("inline_mgpu")
def _inline(im: Importer, *operands: Any, mgpu_fn: Any, **params: Any) -> list[Any]:
    tree, types = params["pytree_args"], params["flat_arg_types"]
    transforms = params["pytree_ref_transforms"].unflatten(operands[tree.num_leaves :])
    real = im.emitted.module
    with real.context, ir.Location.unknown():
        module = ir.Module.create()
        for name in ("mosaic_gpu.arch_major", "mosaic_gpu.arch_minor"):
            module.operation.attributes[name] = real.operation.attributes[name]
        with ir.InsertionPoint(module.body):
            block = func.FuncOp("body", ir.FunctionType.get([], [])).add_entry_block()
        translation = Translation(Lanes(im), block)
        with ir.InsertionPoint(block):
            arguments = [
                _array(translation, operand, layout.to_mgpu())
                if theirs is None
                else _ref(translation, view(im, operand, theirs), layout.transforms)
                for operand, layout, theirs in zip(operands, types, transforms, strict=False)
            ]
            returned = mgpu_fn(_NoLaunchContext(im), *tree.unflatten(arguments))
        translation.run_body(block)
        arrays = jax.tree.leaves(returned, lambda x: isinstance(x, mgpu.FragmentedArray))
        return [_result(translation, *pair) for pair in zip(arrays, im.results, strict=True)]


def _ref(translation: Translation, ref: Value, transforms: Sequence[Any]) -> Any:
    """With transforms, the body sees the physical shape, which plsim does not keep."""
    physical = state_types.transform_type(transforms, core.ShapedArray(ref.shape, ref.dtype))
    space = mgpu.utils.smem() if ref.type.space == "smem" else None
    element = mgpu.utils.dtype_to_ir_type(ref.dtype)
    memref = ir.MemRefType.get(physical.shape, element, memory_space=space)
    return translation.argument(memref, None if transforms else ref)


def _is_splat(layout: Any) -> bool:
    return isinstance(layout, mgpu.WGSplatFragLayout)


def _array(translation: Translation, array: Value, layout: Any) -> Any:
    im, is_signed = translation.lanes.im, mgpu.utils.is_signed(array.dtype)
    element = mgpu.utils.dtype_to_ir_type(array.dtype)
    if _is_splat(layout):
        scalar = translation.argument(element, im.element(array, [0] * len(array.shape)))
        return mgpu.FragmentedArray.splat(scalar, array.shape, is_signed=is_signed)
    parts = Distribution.of(layout, array.shape)
    columns, width = parts.dealt(im, array), parts.within_register.size
    registers = np.empty(layout.registers_shape(array.shape), object)
    for index in range(registers.size):
        rows = im.part(columns, (index * width, 0), (width, columns.shape[1]))
        registers.flat[index] = translation.argument(ir.VectorType.get((width,), element), rows)
    return mgpu.FragmentedArray(_registers=registers, _layout=layout, _is_signed=is_signed)


def _result(translation: Translation, array: Any, wanted: Type) -> Any:
    lanes = translation.lanes
    registers = [translation.operand(each) for each in array.registers.flat]
    if not _is_splat(array.layout):
        parts = Distribution.of(array.layout, wanted.shape)
        gathered = parts.gathered(lanes.im, lanes.joined(registers), wanted.shape)
        return Value(gathered.name, wanted)
    scalar = _by_warp(lanes, registers[0], wanted.dtype)
    if not wanted.shape:
        return scalar
    return lanes.im.broadcast(divergence.agreed(lanes.im, scalar), wanted.shape)


def _by_warp(lanes: Lanes, item: Item, dtype: Any) -> Value | divergence.PerWarp:
    im, value = lanes.im, lanes.value(item)
    value = Value(value.name, Type(value.shape, dtype))
    if not value.shape:
        return value
    warps = math.prod(value.shape) // WARP_LANES
    rows = im.reshape(value, (warps, WARP_LANES))
    firsts = im.part(rows, (0, 0), (warps, 1))
    are_same = im.expand(
        lambda x, y: (x == y) | ((x != x) & (y != y)), rows, im.broadcast(firsts, rows.shape)
    )
    reason = "inline_mgpu returns a scalar that differs between the lanes of a warp"
    divergence.expect_all(im, im.reshape(are_same, (lanes.count,)), reason)
    return (
        im.element(firsts, (0, 0))
        if warps == 1
        else divergence.PerWarp(im.reshape(firsts, (warps,)))
    )
