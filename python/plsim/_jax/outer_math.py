"""Gives the chip's arithmetic to the products and elementary functions outside kernels.

Tests compute their references there, and on a chip both sides use the same units.
"""

from __future__ import annotations

import dataclasses
import functools
import math
import string
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import lax

from plsim import _core
from plsim._jax import pure_calls
from plsim._jax.patching import set_item
from plsim._jax.private import dtypes, hlo, ir, lax_internal, mlir, tpu_dialect
from plsim._jax.pure_calls import Operand

_F32, _BF16, _F16 = map(np.dtype, (jnp.float32, jnp.bfloat16, jnp.float16))
_FP8 = tuple(map(np.dtype, (jnp.float8_e4m3fn, jnp.float8_e5m2)))

# The kernel IR's op, by the primitive's name.
_FUNCTIONS = {
    **{name: f"math.{name}" for name in ("exp", "exp2", "log", "log1p", "log2", "rsqrt", "erf")},
    **{name: f"math.{name}" for name in ("sin", "cos", "tan", "atan2", "tanh")},
    "pow": "math.powf",
    "div": "arith.divf",  # where it can, the CPU multiplies by a reciprocal
}
_WHOLLY_THE_CPUS = (
    # XLA aborts the process at a call inside the function that one of these applies.
    *(lax.reduce_p, lax.reduce_window_p, lax.scatter_p, lax.select_and_scatter_p),
    lax.erf_inv_p,  # so that a seed gives the same normal samples inside a block and outside
)
# The MXU's contract precision, by JAX's name for a precision or an algorithm.
_MXU_PRECISIONS = {
    **dict.fromkeys(("DEFAULT", "BF16_BF16_F32", "BF16_BF16_BF16"), "bf16"),
    **dict.fromkeys(("HIGH", "BF16_BF16_F32_X3"), "bf16x3"),
    **dict.fromkeys(("HIGHEST", "BF16_BF16_F32_X6", "F32_F32_F32"), "fp32"),
    "BF16_BF16_F32_X9": "bf16x9",
}
# The type in which the tensor cores get both factors, by the algorithm's name.
_TENSOR_CORE_TYPES = {
    **dict.fromkeys(("BF16_BF16_F32", "BF16_BF16_BF16"), _BF16),
    **dict.fromkeys(("F16_F16_F32", "F16_F16_F16"), _F16),
    "TF32_TF32_F32": _F32,
}


@dataclasses.dataclass(frozen=True)
class _Unit:
    """How the chip's matrix unit takes a product."""

    lhs: Any
    rhs: Any
    precision: str = "bf16"


def use_the_chips(patches: ExitStack, chip: _core.Chip) -> None:
    functions = dict(_FUNCTIONS)
    # Elsewhere both a kernel and XLA compute it from exp.
    if chip.is_tpu and hasattr(tpu_dialect, "logistic"):
        functions["logistic"] = "tpu.logistic"
    for name, op in functions.items():
        if primitive := getattr(lax, f"{name}_p", None):
            _take_over(patches, primitive, functools.partial(_function, chip, op))
    _take_over(patches, lax.dot_general_p, functools.partial(_product, chip))
    _take_over(patches, lax_internal.ragged_dot_general_p, functools.partial(_ragged, chip))
    for primitive in _WHOLLY_THE_CPUS:
        _leave_alone(patches, primitive)


class _CpuLowerings(dict[Any, Any]):
    """A cache of its own, which also tells the rules below that they are to keep out."""


def _keeps_cpu_math(module: Any) -> bool:
    return module.lowering_parameters.for_export or isinstance(module.lowering_cache, _CpuLowerings)


def _entry(primitive: Any) -> Any:
    return mlir._platform_specific_lowerings["cpu"].get(primitive) or mlir._lowerings[primitive]


def _set_rule(patches: ExitStack, primitive: Any, rule: Callable[..., Any]) -> None:
    entry = dataclasses.replace(_entry(primitive), rule=rule)
    set_item(patches, mlir._platform_specific_lowerings["cpu"], primitive, entry)


def _leave_alone(patches: ExitStack, primitive: Any) -> None:
    jax_rule = _entry(primitive).rule

    def rule(ctx: Any, *args: Any, **params: Any) -> Any:
        module = ctx.module_context.replace(
            lowering_cache=_CpuLowerings(), cached_primitive_lowerings={}
        )
        return jax_rule(ctx.replace(module_context=module), *args, **params)

    _set_rule(patches, primitive, rule)


def _take_over(patches: ExitStack, primitive: Any, lower: Callable[..., Any]) -> None:
    """`lower` gets JAX's own rule first, and returns None to leave the equation to it."""
    jax_rule = _entry(primitive).rule

    def rule(ctx: Any, *args: Any, **params: Any) -> Any:
        [out] = ctx.avals_out
        is_plain = out.size > 0 and not out.sharding.spec.unreduced
        is_ours = is_plain and not _keeps_cpu_math(ctx.module_context)
        result = lower(jax_rule, ctx, *args, **params) if is_ours else None
        if result is None:
            return jax_rule(ctx, *args, **params)
        return [mlir.lower_with_sharding_in_types(ctx, _converted(result, out.dtype), out)]

    _set_rule(patches, primitive, rule)


def _tensor(shape: Sequence[int], dtype: Any) -> Any:
    return ir.RankedTensorType.get(shape, mlir.dtype_to_ir_type(np.dtype(dtype)))


def _converted(value: Any, dtype: Any) -> Any:
    return hlo.convert(_tensor(value.type.shape, dtype), value)


def _reshaped(value: Any, shape: Sequence[int]) -> Any:
    return hlo.reshape(ir.RankedTensorType.get(shape, value.type.element_type), value)


def _merged(value: Any, dtype: Any, **groups: Sequence[int]) -> Operand:
    """`value` with one dimension for each group of its own, named by its letter."""
    sizes = [math.prod(value.type.shape[axis] for axis in group) for group in groups.values()]
    order = mlir.dense_int_array([axis for group in groups.values() for axis in group])
    merged = _reshaped(hlo.transpose(_converted(value, dtype), order), sizes)
    return Operand(merged, dtype, "".join(groups))


def _others(aval: Any, *groups: Sequence[int]) -> list[int]:
    return [axis for axis in range(aval.ndim) if not any(axis in group for group in groups)]


def _function(
    chip: _core.Chip, op: str, jax_rule: Any, ctx: Any, *args: Any, accuracy: Any = None
) -> Any:
    [out] = ctx.avals_out
    if out.dtype not in (_F32, _BF16, _F16) or any(x.dtype != out.dtype for x in ctx.avals_in):
        return None
    axes, whole = string.ascii_letters[: out.ndim], _tensor(out.shape, out.dtype)
    operands = [
        Operand(
            hlo.broadcast_in_dim(whole, x, mlir.dense_int_array(range(x.type.rank))),
            out.dtype,
            axes,
        )
        for x in args
    ]
    return pure_calls.call(
        ctx, "plsim_function", operands, out.dtype, axes, axes, chip=chip.name, op=op
    )


def _precision_name(precision: Any) -> str:
    if isinstance(precision, tuple):
        precision = max(precision, key=lambda each: each.value)
    return "DEFAULT" if precision is None else getattr(precision, "name", "a custom algorithm")


def _unit(chip: _core.Chip, ctx: Any, precision: Any, has_vector: bool) -> _Unit | None:
    """None if the product does not go through the chip's matrix unit."""
    factors, out = [aval.dtype for aval in ctx.avals_in[:2]], ctx.avals_out[0].dtype
    is_real = all(dtype.kind != "c" and dtype.itemsize <= 4 for dtype in (*factors, out))
    if not (is_real and jnp.issubdtype(out, jnp.floating)):
        return None
    name = _precision_name(precision)
    fits_bf16 = [each == _BF16 or dtypes.itemsize_bits(each) <= 8 for each in factors]
    # XLA multiplies a float32 matrix and a vector element by element, and sums.
    if has_vector and name in lax.Precision.__members__ and not all(fits_bf16):
        return None
    if chip.is_tpu:
        if all(fits_bf16):
            return _Unit(_BF16, _BF16)
        lhs, rhs = (_BF16 if fits else _F32 for fits in fits_bf16)
        return _Unit(lhs, rhs, _MXU_PRECISIONS[name]) if name in _MXU_PRECISIONS else None
    if all(each in _FP8 for each in factors):
        return _Unit(*factors) if name == "DEFAULT" or "FAST" in name else _Unit(_BF16, _BF16)
    if name in _TENSOR_CORE_TYPES:
        return _Unit(_TENSOR_CORE_TYPES[name], _TENSOR_CORE_TYPES[name])
    common = factors[0] if factors[0] == factors[1] else out  # as JAX lowers for a GPU
    if common in (_BF16, _F16) or (common == _F32 and name in ("DEFAULT", "HIGH")):
        return _Unit(common, common)
    return None


def _multiply(
    chip: _core.Chip, ctx: Any, unit: _Unit, axes: str, *operands: Operand, splits: str
) -> Any:
    product = pure_calls.call(
        ctx, "plsim_product", operands, _F32, axes, splits, chip=chip.name, precision=unit.precision
    )
    return _reshaped(product, ctx.avals_out[0].shape)


def _product(chip: _core.Chip, jax_rule: Any, ctx: Any, lhs: Any, rhs: Any, **params: Any) -> Any:
    summed, batch = params["dimension_numbers"]
    free = list(map(_others, ctx.avals_in, summed, batch))
    sides = zip(ctx.avals_in, free, strict=True)
    m, n = (math.prod(aval.shape[axis] for axis in axes) for aval, axes in sides)
    unit = _unit(chip, ctx, params["precision"], 1 in (m, n)) if summed[0] else None
    if unit is None:
        if chip.is_tpu or not isinstance(params["precision"], lax.DotAlgorithmPreset):
            return None
        # A GPU's other algorithms come near to float32, and the CPU refuses some of their names.
        return jax_rule(ctx, lhs, rhs, **{**params, "precision": None})[0]
    left = _merged(lhs, unit.lhs, b=batch[0], m=free[0], k=summed[0])
    right = _merged(rhs, unit.rhs, b=batch[1], k=summed[1], n=free[1])
    return _multiply(chip, ctx, unit, "bmn", left, right, splits="bmn")


def _ragged(
    chip: _core.Chip, jax_rule: Any, ctx: Any, lhs: Any, rhs: Any, sizes: Any, **params: Any
) -> Any:
    """JAX's own rule masks a dense product for each group. It takes the forms that are not here."""
    numbers = params["ragged_dot_dimension_numbers"]
    summed, batch = numbers.dot_dimension_numbers
    groups = list(numbers.rhs_group_dimensions)
    left_aval, right_aval, sizes_aval = ctx.avals_in
    unit = _unit(chip, ctx, params["precision"], has_vector=False)
    is_usual = (left_aval.ndim, len(summed[0]), len(batch[0]), sizes_aval.ndim) == (2, 1, 0, 1)
    if unit is None or not is_usual or params["group_offset"] is not None:
        return None
    left = _merged(lhs, unit.lhs, m=_others(left_aval, summed[0]), k=summed[0])
    by_group = {"g": groups} if groups else {}
    columns = _others(right_aval, groups, summed[1])
    right = _merged(rhs, unit.rhs, **by_group, k=summed[1], n=columns)
    counts = Operand(_converted(sizes, np.int32), np.dtype(np.int32), "g")
    return _multiply(chip, ctx, unit, "mn" if groups else "gmn", left, right, counts, splits="n")
