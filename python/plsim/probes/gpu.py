"""The probes for a GPU's arithmetic."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax
from jax.experimental import pallas as pl
from jax.experimental.pallas import mosaic_gpu as plgpu

from plsim.probes import blackwell, gpu_memory
from plsim.probes.gpu_memory import launch
from plsim.probes.probe import (
    F32_EPSILON,
    TENSOR_CORE_TYPES,
    Array,
    Probe,
    arguments_for,
    like,
    open_integer_ops,
    positive,
    signed,
    special_pairs,
    special_values,
    starting_with,
    with_hard_cases,
    words,
)

_SHAPE = (64, 128)
_FUNCTIONS = "sqrt rsqrt exp exp2 log log2 sin cos tanh erf"
# PTX's bounds, and half an ulp for plsim's own rounding.
_HALF = F32_EPSILON / 2
_LOGARITHM = {"rtol": 2**-22 + _HALF, "atol": 2**-22}
_SINE = {"atol": 2**-20.5 + _HALF}
_APPROXIMATE = {
    "sqrt": {"rtol": 2**-23 + _HALF},
    "rsqrt": {"rtol": 2**-22.9 + _HALF},
    "exp": None,
    "exp2": None,
    "log": _LOGARITHM,
    "log2": _LOGARITHM,
    "sin": _SINE,
    "cos": _SINE,
    "tanh": {"rtol": 2**-11 + _HALF},
}


def _computing(
    function: Callable[..., Any], *arrays: Array, approx_math: bool = False
) -> Callable[[], Any]:
    """Eight rows to a block, which keeps the unrolled code short."""

    def kernel(*refs: Any) -> None:
        rows = pl.ds(8 * lax.axis_index("block"), 8)
        refs[-1][rows] = function(*(ref[rows] for ref in refs[:-1]))

    def run() -> Any:
        out = jax.eval_shape(function, *arrays)
        return launch(kernel, out, blocks=len(arrays[0]) // 8, approx_math=approx_math)(*arrays)

    return run


def _conversions() -> Iterator[Probe]:
    floats = starting_with(special_values(), signed(20, _SHAPE))
    targets = "bfloat16 float16 float8_e4m3fn float8_e5m2 int32 int8 uint32 uint8"
    for target in targets.split():
        yield Probe(
            f"float32-to-{target}",
            _computing(partial(lax.convert_element_type, new_dtype=target), floats),
        )
    for target in ("float32", "bfloat16"):
        yield Probe(
            f"int32-to-{target}",
            _computing(partial(lax.convert_element_type, new_dtype=target), words(_SHAPE)),
        )


def _arithmetic() -> Iterator[Probe]:
    for name in ("add", "sub", "mul", "div", "max", "min"):
        yield Probe(f"special-{name}", _computing(getattr(lax, name), *special_pairs()))
    x, y, z = (positive(2, _SHAPE, seed) for seed in range(3))
    yield Probe("multiply-add", _computing(lambda x, y, z: x * y + z, x, y, z), {"ulp": 1})
    yield Probe("multiply-subtract", _computing(lambda x, y, z: x * y - z, x, y, -z), {"ulp": 1})
    yield Probe("negated-product", _computing(lambda x, y, z: -(x * y) + z, x, y, -z), {"ulp": 1})
    yield Probe("div", _computing(lax.div, signed(8, _SHAPE), y))
    for name, function, left, right in open_integer_ops(_SHAPE):
        yield Probe(name, _computing(function, left, right))
    yield Probe("atan2", _computing(lax.atan2, signed(8, _SHAPE), signed(8, _SHAPE, 1)))
    for name in _FUNCTIONS.split():
        function, x = getattr(lax, name, None) or getattr(jnp, name), arguments_for(name, _SHAPE)
        yield Probe(name, _computing(function, x))
        if name in _APPROXIMATE:
            run = _computing(function, x, approx_math=True)
            yield Probe(f"{name}-approx", run, _APPROXIMATE[name])

    def row_sums(x: Any, out: Any) -> None:
        out[...] = plgpu.layout_cast(x[...], plgpu.Layout.WGMMA).sum(1)

    x = positive(8, _SHAPE)
    yield Probe("sum", lambda: launch(row_sums, like(x[:, 0]))(x), {"rtol": 128 * F32_EPSILON})


def _wgmma(a: Array, b: Array, c: Array) -> Any:
    """A chain of eight instructions, in two calls."""

    def kernel(*refs: Any) -> None:
        *gmem, out, a_smem, b_smem, c_smem, barrier = refs
        for source, target in zip(gmem, (a_smem, b_smem, c_smem), strict=True):
            plgpu.copy_gmem_to_smem(source, target, barrier)
        plgpu.barrier_wait(barrier)

        def multiply(accumulator: Any) -> None:
            for half in range(2):
                plgpu.wgmma(accumulator, a_smem.at[half], b_smem.at[half].transpose((1, 0)))

        c_smem[...] = pl.run_state(multiply)(plgpu.ACC.init(c_smem[...]))
        plgpu.commit_smem()
        plgpu.copy_smem_to_gmem(c_smem, out)
        plgpu.wait_smem_to_gmem(0)

    def swizzled(x: Array) -> Any:
        untyped: Any = plgpu  # the newest JAX's types call its transforms abstract
        transforms = untyped.TilingTransform((8, 128 // x.itemsize)), untyped.SwizzleTransform(128)
        return plgpu.SMEM(x.shape, x.dtype, transforms=transforms)

    scratch = *map(swizzled, (a, b, c)), plgpu.Barrier(num_arrivals=3)
    return launch(kernel, like(c), *scratch)(a, b, c)


def _tensor_cores() -> Iterator[Probe]:
    for operand, accumulator in TENSOR_CORE_TYPES:
        shape = 2, 64, 128 // jnp.dtype(operand).itemsize
        a, b = (signed(4, shape, seed, operand) for seed in range(2))
        c = signed(8, (64, 64), 2, accumulator)
        name = f"wgmma-{operand}-into-{accumulator}"
        yield Probe(name, partial(_wgmma, a, b, c))
        yield Probe(f"{name}-special", partial(_wgmma, *with_hard_cases(a, b, c)))

    def mma(a: Any, b: Any, c: Any, out: Any) -> None:
        newer: Any = plgpu  # the oldest JAX has no mma
        layouts = newer.Layout
        operands = (c, layouts.MMA_ACC), (a, layouts.MMA_LHS), (b.T, layouts.MMA_RHS)
        loaded = [newer.load(ref, layout=of(a.dtype), optimized=False) for ref, of in operands]
        out[...] = newer.mma(*loaded)

    a, b = (signed(4, (64, 64), seed, "float8_e4m3fn") for seed in range(2))
    c = signed(8, (64, 64), 2)
    yield Probe("mma-float8_e4m3fn-into-float32", lambda: launch(mma, like(c))(a, b, c))


def probes() -> Iterator[Probe]:
    for group in (_conversions, _arithmetic, _tensor_cores, gpu_memory.probes, blackwell.probes):
        yield from group()
