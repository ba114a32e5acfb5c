"""Rules for the primitives that compute on values."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from plsim._jax.gpu.builder import Value
from plsim._jax.gpu.importer import Importer, rule
from plsim._jax.ir_text import Type, Verbatim
from plsim._jax.private import dtypes, gpu_lowering

# The op for floats, for signed integers, and for unsigned integers and booleans.
_ELEMENTWISE = {
    "add": ("arith.addf", "arith.addi", "arith.addi"),
    "sub": ("arith.subf", "arith.subi", "arith.subi"),
    "mul": ("arith.mulf", "arith.muli", "arith.muli"),
    "div": ("arith.divf", "arith.divsi", "arith.divui"),
    "rem": ("arith.remf", "arith.remsi", "arith.remui"),
    "max": ("arith.maximumf", "arith.maxsi", "arith.maxui"),
    "min": ("arith.minimumf", "arith.minsi", "arith.minui"),
    "and": ("arith.andi",) * 3,
    "or": ("arith.ori",) * 3,
    "xor": ("arith.xori",) * 3,
    "shift_left": ("arith.shli",) * 3,
    "shift_right_arithmetic": ("arith.shrsi",) * 3,
    "shift_right_logical": ("arith.shrui",) * 3,
    "abs": ("math.absf", "math.absi", "math.absi"),
    "clz": ("math.ctlz",) * 3,
    "_copysign": ("math.copysign",) * 3,
}
_FUNCTIONS = ("exp", "exp2", "log", "log2", "sqrt", "rsqrt", "sin", "cos", "tanh", "erf", "atan2")
# The predicates of arith.cmpf, and of arith.cmpi with and without sign.
_COMPARISONS = {
    "eq": (1, 0, 0),
    "ne": (13, 1, 1),
    "lt": (4, 2, 6),
    "le": (5, 3, 7),
    "gt": (2, 4, 8),
    "ge": (3, 5, 9),
}
_COMBINERS = {
    "min": ("minimumf", "minsi", "minui"),
    "max": ("maximumf", "maxsi", "maxui"),
    "sum": ("add",) * 3,
    "prod": ("mul",) * 3,
}
_FLOAT, _SIGNED, _UNSIGNED = range(3)


def _category(dtype: Any) -> int:
    if jnp.issubdtype(dtype, jnp.floating):
        return _FLOAT
    return _SIGNED if jnp.issubdtype(dtype, jnp.signedinteger) else _UNSIGNED


def is_unsigned(dtype: Any) -> bool:
    return _category(dtype) == _UNSIGNED


def combiner(name: str, dtype: Any) -> str:
    """The IR's name for a reduction that JAX calls "add", "min", "umax", "xor" and so on."""
    if name in ("umin", "umax", "smin", "smax"):
        return _COMBINERS[name[1:]][_UNSIGNED if name[0] == "u" else _SIGNED]
    return _COMBINERS[name][_category(dtype)] if name in _COMBINERS else name


def _spread(im: Importer, operands: Sequence[Value]) -> list[Value]:
    return [im.broadcast(operand, im.result.shape) for operand in operands]


@rule(*_ELEMENTWISE)
def _elementwise(im: Importer, *operands: Value, **_: Any) -> Value:
    if im.primitive == "abs" and is_unsigned(im.result.dtype):
        return operands[0]
    widened = [convert(im, operand, im.result.dtype) for operand in _spread(im, operands)]
    return im.value(_ELEMENTWISE[im.primitive][_category(im.result.dtype)], widened, im.result)


@rule(*_FUNCTIONS)
def _function(im: Importer, *operands: Value, **_: Any) -> Value:
    fastmath = Verbatim("#arith.fastmath<afn>") if im.geometry.params.approx_math else None
    return im.value(f"math.{im.primitive}", _spread(im, operands), im.result, fastmath=fastmath)


@rule(*_COMPARISONS)
def _compare(im: Importer, *operands: Value) -> Value:
    category = _category(operands[0].dtype)
    name = "arith.cmpf" if category == _FLOAT else "arith.cmpi"
    return im.value(
        name, _spread(im, operands), im.result, predicate=_COMPARISONS[im.primitive][category]
    )


@rule("neg")
def _negate(im: Importer, x: Value) -> Value:
    if _category(x.dtype) == _FLOAT:
        negated = im.value("arith.negf", [x], x.type)
        if jax.__version_info__ >= (0, 12, 2) or "arith.subf" not in im.emitted.at(im.frame):
            return negated
        with im.unhashed():  # it has subtracted from zero, which gives no -0
            return im.expand(lambda x: x + 0, negated)
    return im.value("arith.subi", _spread(im, [im.constant(0, x.dtype), x]), x.type)


@rule("not")
def _invert(im: Importer, x: Value) -> Value:
    return im.value("arith.xori", _spread(im, [im.constant(-1, x.dtype), x]), x.type)


@rule("round")
def _round(im: Importer, x: Value, *, rounding_method: Any) -> Value:
    to_even = rounding_method == lax.RoundingMethod.TO_NEAREST_EVEN
    return im.value("math.roundeven" if to_even else "math.round", [x], x.type)


# In the same steps as JAX's lowering takes, since each of them rounds.
_COMPOSITES: dict[str, Callable[..., Any]] = {
    "square": lambda x: x * x,
    "one_minus_square": lambda x: (1 + x) * (1 - x),
    "logistic": lambda x: gpu_lowering._logistic(x, accuracy=None),
    "clamp": lambda low, x, high: lax.min(lax.max(x, low), high),
}


@rule(*_COMPOSITES)
def _composite(im: Importer, *operands: Value, **_: Any) -> Value:
    return im.expand(_COMPOSITES[im.primitive], *operands)


@rule("sign")
def _sign(im: Importer, x: Value) -> Value:
    if _category(x.dtype) != _FLOAT:
        return im.expand(lambda x: (x > 0).astype(x.dtype) - (x < 0).astype(x.dtype), x)
    unit = im.value("math.copysign", _spread(im, [im.constant(1, x.dtype), x]), x.type)
    return im.expand(lambda x, unit: lax.select(x != 0, unit, jnp.zeros_like(x)), x, unit)


@rule("integer_pow")
def _integer_pow(im: Importer, x: Value, *, y: int) -> Value:
    def power(x: Any) -> Any:
        result = x
        for bit in f"{abs(y):b}"[1:]:
            result = result * result * x if bit == "1" else result * result
        return result if y > 0 else 1 / result

    return im.expand(power, x)


def _truncated_to_bool(im: Importer, x: Value) -> Value:
    """JAX does not compare with zero: it keeps an integer's last bit, and clamps a float."""
    if _category(x.dtype) == _FLOAT:
        return im.expand(lambda x: x >= 1, x)
    with im.unhashed():
        last_bit = im.expand(lambda x: x & 1, x)
    return im.expand(lambda x: x != 0, last_bit)


def convert(im: Importer, x: Value, dtype: Any) -> Value:
    result = Type(x.shape, dtype)
    if x.dtype == dtype:
        return x
    if dtype == np.bool_:
        return _truncated_to_bool(im, x)
    before, after = (
        1 if each == np.bool_ else dtypes.itemsize_bits(each) for each in (x.dtype, dtype)
    )
    source, target = _category(x.dtype), _category(dtype)
    if source == target == _FLOAT:
        if before == after:
            return convert(im, convert(im, x, np.dtype(np.float32)), dtype)
        name = "arith.extf" if after > before else "arith.truncf"
    elif source == _FLOAT:
        name = "arith.fptosi" if target == _SIGNED else "arith.fptoui"
    elif target == _FLOAT:
        name = "arith.sitofp" if source == _SIGNED else "arith.uitofp"
    elif before == after:
        return Value(x.name, result)
    else:
        name = (
            "arith.trunci"
            if after < before
            else "arith.extsi"
            if source == _SIGNED
            else "arith.extui"
        )
    return im.value(name, [x], result)


@rule("convert_element_type")
def _convert(im: Importer, x: Value, **_: Any) -> Value:
    return convert(im, x, im.result.dtype)


@rule("bitcast_convert_type")
def _bitcast(im: Importer, x: Value, **_: Any) -> Value:
    if x.shape != im.result.shape:
        im.refuse("plsim has no model of a bitcast that changes the width")
    return im.value("arith.bitcast", [x], im.result)


@rule("select_n")
def _select(im: Importer, which: Value, *cases: Value) -> Value:
    picked, *others = _spread(im, cases)
    for index, case in enumerate(others, 1):
        is_boolean = which.dtype == np.bool_
        mask = which if is_boolean else im.expand(lax.ge, which, im.constant(index, which.dtype))
        picked = im.value("arith.select", [mask, case, picked], im.result)
    return picked


@rule(*(f"{prefix}reduce_{name}" for prefix in ("", "mosaic_gpu_") for name in _COMBINERS))
def _reduce(im: Importer, x: Value, *, axes: Sequence[int], **_: Any) -> Value:
    name = im.primitive.rpartition("_")[2]
    if _category(x.dtype) == _FLOAT:
        identity = {"sum": -0.0, "prod": 1.0, "min": np.inf, "max": -np.inf}[name]
    else:
        limits = jnp.iinfo(x.dtype)
        identity = {"sum": 0, "prod": 1, "min": limits.max, "max": limits.min}[name]
    start = im.broadcast(im.constant(identity, x.dtype), im.result.shape)
    kind = Verbatim(f"#vector.kind<{combiner(name, x.dtype)}>")
    return im.value("vector.multi_reduction", [x, start], im.result, kind=kind, reduction_dims=axes)


@rule("mma")
def _mma(im: Importer, accumulator: Value, a: Value, b: Value) -> Value:
    return im.value("plsim.mma", [accumulator, a, b], im.result, unsigned=is_unsigned(a.dtype))


@rule("iota")
def _iota(im: Importer, *, dimension: int, **_: Any) -> Value:
    indices = im.value(
        "tpu.iota", [], Type(im.result.shape, np.dtype(np.int32)), dimensions=[dimension]
    )
    return convert(im, indices, im.result.dtype)


@rule("broadcast_in_dim")
def _broadcast(im: Importer, x: Value, *, broadcast_dimensions: Sequence[int], **_: Any) -> Value:
    shape = [1] * len(im.result.shape)
    for dimension, size in zip(broadcast_dimensions, x.shape, strict=True):
        shape[dimension] = size
    if list(broadcast_dimensions) != sorted(broadcast_dimensions):
        x = im.transpose(x, np.argsort(broadcast_dimensions).tolist())
    return im.broadcast(im.reshape(x, shape) if x.shape else x, im.result.shape)


@rule("reshape", "squeeze")
def _reshape(im: Importer, x: Value, **_: Any) -> Value:
    return im.reshape(x, im.result.shape)


@rule("slice")
def _slice(
    im: Importer, x: Value, *, start_indices: Sequence[int], strides: Any, **_: Any
) -> Value:
    return im.value(
        "vector.extract_strided_slice",
        [x],
        im.result,
        offsets=start_indices,
        sizes=im.result.shape,
        strides=strides or [1] * len(x.shape),
    )


@rule("concatenate")
def _concatenate(im: Importer, *parts: Value, dimension: int) -> Value:
    return im.value("tpu.concatenate", parts, im.result, dimension=dimension)


@rule("multiple_of")
def _multiple_of(im: Importer, x: Value, *, values: Sequence[int]) -> Value:
    for multiple in values:
        x = im.value("tpu.assume_multiple", [x], x.type, multiple=multiple)
    return x


@rule("layout_cast", "relayout", "reshard")
def _same_value(im: Importer, x: Value, **_: Any) -> Value:
    return x


@rule("optimization_barrier")
def _same_values(im: Importer, *operands: Value) -> Sequence[Value]:
    return operands
