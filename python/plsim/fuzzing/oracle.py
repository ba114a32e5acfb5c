"""What generated files need besides Pallas and NumPy. Nothing here uses the simulator."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

Array = np.ndarray[Any, Any]


def bit_width(dtype: Any) -> int:
    return int(jax.dtypes.itemsize_bits(jnp.dtype(dtype)))


def _bits(array: Array) -> Array:
    words = array.view(f"u{array.itemsize}").astype(np.uint32)
    return np.asarray(words & np.uint32(2 ** bit_width(array.dtype) - 1))


def _from_bits(bits: Array, dtype: Any) -> Array:
    array: Array = bits.astype(f"u{jnp.dtype(dtype).itemsize}").view(jnp.dtype(dtype))
    return array


def noise(seed: int, shape: Sequence[int], dtype: Any) -> Array:
    """Random bits. Floats are normal, since backends may quieten a NaN or flush a subnormal."""
    array = _from_bits(np.random.default_rng(seed).integers(0, 2 ** bit_width(dtype), shape), dtype)
    if jnp.issubdtype(dtype, jnp.floating):
        with np.errstate(invalid="ignore"):
            size = np.abs(array.astype(np.float32))
        array[~(np.isfinite(size) & (size >= float(jnp.finfo(dtype).tiny)))] = 1
    return array


def repack(array: Array, dtype: Any) -> Array:
    """A TPU's bitcast: neighbouring rows share a word, the lowest row in the lowest bits."""
    *leading, _, columns = array.shape
    before, after = bit_width(array.dtype), bit_width(dtype)
    narrow = min(before, after)
    shifts = np.arange(0, max(before, after), narrow, dtype=np.uint32)[:, None]
    if before < after:
        parts = _bits(array).reshape(*leading, -1, len(shifts), columns)
        return _from_bits((parts << shifts).sum(-2), dtype)
    parts = _bits(array)[..., None, :] >> shifts & (2**narrow - 1)
    return _from_bits(parts.reshape(*leading, -1, columns), dtype)


def launch(call: Callable[..., Any], inputs: Sequence[Array]) -> list[Array]:
    """Inputs and outputs have the devices along their first axis."""
    count = len(inputs[0])
    if count > 1:
        mesh = jax.sharding.Mesh(np.array(jax.devices()[:count]), ("x",))
        split = jax.sharding.PartitionSpec("x")
        call = jax.shard_map(call, mesh=mesh, in_specs=split, out_specs=split, check_vma=False)
    outputs = jax.jit(call)(*(x.reshape(-1, *x.shape[2:]) for x in inputs))
    return [np.asarray(x).reshape(count, -1, *x.shape[1:]) for x in outputs]


def assert_same(actual: Sequence[Array], expected: Sequence[Array]) -> None:
    for index, (got, wanted) in enumerate(zip(actual, expected, strict=True)):
        wrong = np.argwhere(_bits(got) != _bits(wanted))
        if len(wrong):
            at = tuple(map(int, wrong[0]))
            raise AssertionError(
                f"output {index} differs from NumPy's in {len(wrong)} elements; on device {at[0]} "
                f"at {list(at[1:])} it is {_bits(got)[at]:#x}, not {_bits(wanted)[at]:#x}"
            )
