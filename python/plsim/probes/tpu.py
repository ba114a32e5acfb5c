"""The probes for a TPU."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.experimental import pallas as pl
from jax.experimental.pallas import tpu as pltpu

from plsim.probes.probe import (
    F32_EPSILON,
    Array,
    Probe,
    arguments_for,
    between,
    like,
    on_devices,
    open_integer_ops,
    positive,
    signed,
    special_pairs,
    special_values,
    starting_with,
    words,
)

_SHAPE = (64, 128)
_DMA = pltpu.SemaphoreType.DMA
_FUNCTIONS = "sqrt rsqrt exp exp2 log log1p log2 sin cos tan tanh erf logistic"


def _computing(function: Callable[..., Any], *arrays: Array, out: Any = None) -> Callable[[], Any]:
    def kernel(*refs: Any) -> None:
        refs[-1][...] = function(*(ref[...] for ref in refs[:-1]))

    return lambda: pl.pallas_call(kernel, out or jax.eval_shape(function, *arrays))(*arrays)


def _stores() -> Iterator[Probe]:
    def masked(x: Any, out: Any) -> None:
        out[...] = jnp.zeros_like(out)
        pltpu.store(out.at[pl.ds(3, 16)], x[:16], mask=x[16:32] > 0)

    def strided(x: Any, out: Any) -> None:
        out[...] = jnp.zeros_like(out)
        out[pl.ds(1, 16, 3)] = x[pl.ds(2, 16, 2)]

    def packed(x: Any, out: Any) -> None:
        out[...] = x[...]
        out[3:11] = x[40:48]

    def bitcast(x: Any, out: Any) -> None:
        out[...] = x[...]
        out.bitcast(jnp.uint32)[pl.ds(1, 8, 2)] = x.bitcast(jnp.uint32)[:8]

    def store(name: str, kernel: Callable[..., None], x: Array) -> Probe:
        return Probe(f"store-{name}", lambda: pl.pallas_call(kernel, like(x))(x))

    yield store("masked", masked, words(_SHAPE))
    yield store("strided", strided, words(_SHAPE))
    for x in (signed(8, _SHAPE, dtype=jnp.bfloat16), words(_SHAPE).astype(np.int8)):
        yield store(f"packed-{x.dtype}", packed, x)
        yield store(f"bitcast-{x.dtype}", bitcast, x)


def _conversions() -> Iterator[Probe]:
    floats = starting_with(special_values(), signed(20, _SHAPE))
    targets = "bfloat16 float8_e4m3fn float8_e5m2 float4_e2m1fn int32 int8 uint32 uint8"
    for target in targets.split():
        yield Probe(
            f"float32-to-{target}",
            _computing(partial(lax.convert_element_type, new_dtype=target), floats),
        )
    # Just above a tie of bf16, by less than f32 keeps: rounding twice goes the other way.
    integers = starting_with([2**30 + 2**22 + 1, 2**25 + 2**17 + 1], words(_SHAPE))
    for x in (integers, integers.view(np.uint32)):
        for target in ("float32", "bfloat16"):
            yield Probe(
                f"{x.dtype}-to-{target}",
                _computing(partial(lax.convert_element_type, new_dtype=target), x),
            )
    round_randomly = partial(pltpu.stochastic_round, target_dtype=jnp.bfloat16)
    run = _computing(round_randomly, signed(20, _SHAPE), words(_SHAPE).view(np.uint32))
    yield Probe("stochastic-rounding", run, {"ulp": 1})


def _arithmetic() -> Iterator[Probe]:
    for name in ("add", "sub", "mul", "max", "min"):
        yield Probe(f"special-{name}", _computing(getattr(lax, name), *special_pairs()))
    yield Probe("special-neg", _computing(lax.neg, special_pairs()[0]))
    x, y, z = (signed(4, _SHAPE, seed) for seed in range(3))
    yield Probe("multiply-add", _computing(lambda x, y, z: x * y + z, x, y, z))
    for name in _FUNCTIONS.split():
        function = getattr(lax, name, None) or getattr(jnp, name)
        yield Probe(name, _computing(function, arguments_for(name, _SHAPE)))
    for name in ("div", "rem", "atan2", "pow"):
        yield Probe(name, _computing(getattr(lax, name), np.abs(x), y))
    for name, function, left, right in open_integer_ops(_SHAPE):
        yield Probe(name, _computing(function, left, right))
    x = arguments_for("reciprocal", _SHAPE)
    reciprocal = getattr(pltpu, "reciprocal", None) or pl.reciprocal  # where older JAX has it
    yield Probe("reciprocal", _computing(reciprocal, x))
    estimate = _computing(partial(reciprocal, approx=True), x)
    yield Probe("reciprocal-approx", estimate, {"rtol": 2e-5, "atol": 2e-5})


def _reductions() -> Iterator[Probe]:
    ties = np.round(between(0, 3, (256, 256)))
    ties[5, 7] = ties[9, 200] = np.nan
    for axis, along in enumerate(["rows", "lanes"]):
        total = _computing(partial(jnp.sum, axis=axis, keepdims=True), positive(8, (256, 256)))
        yield Probe(f"sum-{along}", total, {"rtol": 256 * F32_EPSILON})
        for name in ("argmax", "argmin"):
            index = partial(getattr(jnp, name), axis=axis, keepdims=True)
            yield Probe(f"{name}-{along}", _computing(index, ties))


def _matmuls() -> Iterator[Probe]:
    depth = 512
    for dtype, precision, split_error in [
        ("bfloat16", "default", 0),
        ("float32", "default", 0),
        ("float32", "high", 2**-14),
        ("float32", "highest", 2**-21),
        ("float8_e5m2", "default", 0),
        ("float8_e4m3fn", "default", 0),
    ]:
        a, b = positive(6, (32, depth), 0, dtype), positive(6, (depth, 128), 1, dtype)
        dot = partial(jnp.dot, precision=precision, preferred_element_type=jnp.float32)
        bound = {"rtol": depth * F32_EPSILON + split_error}
        yield Probe(f"matmul-{dtype}-{precision}", _computing(dot, a, b), bound)
    image, weights = positive(6, (1, 8, 8, 128)), positive(6, (3, 3, 128, 128), 1)
    layouts = "NHWC", "HWIO", "NHWC"
    convolve = partial(
        lax.conv_general_dilated, window_strides=(1, 1), padding="SAME", dimension_numbers=layouts
    )
    yield Probe("convolution", _computing(convolve, image, weights))


def _random_bits() -> Iterator[Probe]:
    def draw(shape: tuple[int, int]) -> Any:
        pltpu.prng_seed(1, 2)
        return pltpu.prng_random_bits(shape).astype(jnp.int32)

    for shape in [(32, 128), (16, 384)]:
        run = _computing(partial(draw, shape), out=like(words(shape)))
        yield Probe("random-bits-{}x{}".format(*shape), run)


def _dma_count() -> Iterator[Probe]:
    def kernel(x: Any, out: Any, small: Any, large: Any, counted: Any, later: Any) -> None:
        """The long copy gives the short one time to land."""
        copy = pltpu.async_copy(x.at[:8], small, counted)
        pltpu.async_copy(x, large, later).wait()
        zero = jnp.int32(0)
        out[0] = lax.while_loop(lambda n: n == 0, lambda _: pl.semaphore_read(counted), zero)
        copy.wait()

    x = words((2048, 128))
    call = pl.pallas_call(
        kernel,
        like(x[0, :1]),
        in_specs=[pl.BlockSpec(memory_space=pl.ANY)],
        out_specs=pl.BlockSpec(memory_space=pltpu.SMEM),
        scratch_shapes=[pltpu.VMEM((8, 128), x.dtype), pltpu.VMEM(x.shape, x.dtype), _DMA, _DMA],
    )
    yield Probe("dma-count", partial(call, x))


def _litmus() -> Iterator[Probe]:
    """A large copy races a small one or a signal, and the kernel reads what must have landed."""

    def in_order(x: Any, out: Any, large: Any, small: Any, sent: Any, *received: Any) -> None:
        peer = {"x": 1 - lax.axis_index("x")}
        first = pltpu.async_remote_copy(x, large, sent, received[0], peer)
        first.wait_send()
        pltpu.async_remote_copy(x.at[:8], small, sent, received[1], peer).wait()
        out[...] = large[-8:]
        first.wait_recv()

    def acknowledged(x: Any, out: Any, large: Any, sent: Any, received: Any, free: Any) -> None:
        peer = {"x": 1 - lax.axis_index("x")}
        out[...] = jnp.zeros_like(out)

        @pl.loop(0, 64)
        def _(turn: Any) -> None:
            rows = x.at[pl.ds(pl.multiple_of(turn * 8, 8), 8)]
            pltpu.async_remote_copy(rows, large.at[:8], sent, received, peer).wait()
            out[...] = out[...] * 3 + large[:8]
            pl.semaphore_signal(free, device_id=peer)
            pl.semaphore_wait(free)

    x = words((2 * 512, 128))
    large, small = pltpu.VMEM((512, 128), np.int32), pltpu.VMEM((8, 128), np.int32)
    shapes: list[tuple[str, Callable[..., None], list[Any]]] = [
        ("remote-dmas-in-order", in_order, [large, small, _DMA, _DMA, _DMA]),
        ("signal-frees-a-buffer", acknowledged, [large, _DMA, _DMA, pltpu.SemaphoreType.REGULAR]),
    ]
    for name, kernel, scratch in shapes:
        call = pl.pallas_call(kernel, like(x[:8]), scratch_shapes=scratch)
        yield Probe(f"litmus-{name}", partial(on_devices, 2, call, x), devices=2)


def probes() -> Iterator[Probe]:
    groups = _stores, _conversions, _arithmetic, _reductions, _matmuls, _random_bits, _litmus
    for group in (*groups, _dma_count):
        yield from group()
