"""What a probe is, and the values that probes share."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

Array = np.ndarray[Any, Any]

F32_EPSILON = 2.0**-23

# The operand and accumulator of the float products that wgmma and tcgen05 both have.
TENSOR_CORE_TYPES = (
    ("float16", "float32"),
    ("float16", "float16"),
    ("bfloat16", "float32"),
    ("float32", "float32"),
    ("float8_e4m3fn", "float32"),
    ("float8_e5m2", "float32"),
    ("float8_e4m3fn", "float16"),
)


@dataclasses.dataclass(frozen=True)
class Probe:
    """`run` launches one kernel.

    `bound` holds the `rtol`, `atol` or `ulp` that a bounded label allows on these very inputs.
    Without it, the bound is the number of ulp in the label's evidence.
    """

    name: str
    run: Callable[[], Any]
    bound: Mapping[str, float] | None = None
    devices: int = 1


def like(array: Array, dtype: Any = None) -> jax.ShapeDtypeStruct:
    return jax.ShapeDtypeStruct(array.shape, dtype or array.dtype)


def on_devices(count: int, function: Callable[..., Any], *args: Array) -> Any:
    mesh = jax.sharding.Mesh(np.array(jax.devices()[:count]), ("x",))
    split = jax.sharding.PartitionSpec("x")
    mapped = jax.shard_map(function, mesh=mesh, in_specs=split, out_specs=split, check_vma=False)
    return jax.jit(mapped)(*args)


def words(shape: Sequence[int], seed: int = 0) -> Array:
    return np.random.default_rng(seed).integers(-(2**31), 2**31, shape, np.int32)


def between(low: float, high: float, shape: Sequence[int], seed: int = 0) -> Array:
    return np.random.default_rng(seed).uniform(low, high, shape).astype(np.float32)


def positive(binades: float, shape: Sequence[int], seed: int = 0, dtype: Any = np.float32) -> Array:
    """Of many sizes, so that a sum's order shows; of one sign, so that its bound is relative."""
    return np.exp2(between(-binades, binades, shape, seed)).astype(dtype)


def signed(binades: float, shape: Sequence[int], seed: int = 0, dtype: Any = np.float32) -> Array:
    return np.copysign(positive(binades, shape, seed), between(-1, 1, shape, seed + 100)).astype(
        dtype
    )


def special_values() -> Array:
    """Zeros, subnormals, the limits of each narrower type and the ties beside them, and NaNs."""
    limits = [0.5, 1, 1.5, 2.5, 6, 7, 127, 127.5, 128, 255, 256, 448, 464, 480, 57344, 61440, 65504]
    limits += [65520, 2**24, 2**31, 2**32, 2**-9, 2**-10, 2**-16, 2**-17, 2**-24, 2**-25]
    centres = np.array(limits, np.float32).view(np.uint32)
    patterns = [0, 1, 0x8000, 0x7FFFFF, 0x800000, 0x3F808000, 0x3F818000, 0x7F7F8000, 0x7F7FFFFF]
    patterns += [0x7F800000, 0x7F800001, 0x7FC00000, 0x7FFFFFFF]
    bits = np.concatenate([np.array(patterns, np.uint32), centres - 1, centres, centres + 1])
    return np.concatenate([bits, bits | 0x80000000]).view(np.float32)


def starting_with(first: Any, array: Array) -> Array:
    array.flat[: len(first)] = first
    return array


def special_pairs() -> tuple[Array, Array]:
    """Each of 128 special values with each other."""
    values = special_values().reshape(2, -1)[:, :64].ravel()
    rows, columns = np.meshgrid(values, values)
    return rows, columns


def arguments_for(function: str, shape: Sequence[int]) -> Array:
    """Across the function's domain, and densely near the point where it is hardest."""
    size = int(np.prod(shape)) // 2
    if function in ("sin", "cos", "tan"):
        return between(-2 * np.pi, 2 * np.pi, shape)
    if function in ("sqrt", "rsqrt", "reciprocal", "log", "log2"):
        halves = positive(60, [size]), between(0.5, 2, [size])
    elif function == "log1p":
        halves = positive(30, [size]), between(-0.99, 1, [size])
    else:
        halves = between(-80, 80, [size]), signed(8, [size]) / 64
    return starting_with([0, np.inf, np.nan], np.concatenate(halves).reshape(shape))


def open_integer_ops(
    shape: Sequence[int],
) -> Iterator[tuple[str, Callable[..., Any], Array, Array]]:
    """Each with a name, and operands for which its result is not specified."""
    left = starting_with([-(2**31), -(2**31), 0, 7, -7], words(shape))
    divisors = starting_with([-1, 0, 0, 0, 0], words(shape, 1) % 3 - 1)
    shifts = words(shape, 1) % 128 - 32
    for name in ("div", "rem"):
        for dtype in (np.int32, np.uint32):
            operands = left.view(dtype), divisors.view(dtype)
            yield f"{name}-{np.dtype(dtype)}-by-zero", getattr(jax.lax, name), *operands
    for name in ("shift_left", "shift_right_logical", "shift_right_arithmetic"):
        yield f"{name.replace('_', '-')}-too-far", getattr(jax.lax, name), left, shifts


def with_hard_cases(a: Array, b: Array, c: Array) -> tuple[Array, Array, Array]:
    """One case to a row, so that each shows by itself in the pattern of a mismatch."""
    a, c, limits = a.copy(), c.copy(), jnp.finfo(a.dtype)
    for row, value in enumerate([0.0, -0.0, limits.smallest_subnormal, limits.tiny, limits.max]):
        a[:, row] = a[:, 8 + row] = value
        c[row] = -0.0
    a[0, 16, 0], a[0, 17, 0] = np.nan, np.float32(np.inf).astype(a.dtype)
    c[18], c[19], c[20] = np.inf, np.nan, jnp.finfo(c.dtype).smallest_subnormal
    b = b.copy()
    b[:, 0], b[:, 1], b[:, 2] = limits.max, limits.smallest_subnormal, 0
    return a, b, c
