"""Spells types and attributes as the kernel IR does."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

import jax.numpy as jnp
import numpy as np

from plsim._jax.private import dtypes, gpu_core, pallas_core, tpu_core
from plsim.errors import Unsupported

_FLOATS = {
    "float4_e2m1fn": "f4E2M1FN",
    "float8_e4m3fn": "f8E4M3FN",
    "float8_e4m3b11fnuz": "f8E4M3B11FNUZ",
    "float8_e5m2": "f8E5M2",
    "float8_e8m0fnu": "f8E8M0FNU",
    "float16": "f16",
    "bfloat16": "bf16",
    "float32": "f32",
    "float64": "f64",
}


class Verbatim(str):
    """Text that is an attribute already, rather than a string to be quoted."""


def element_type(dtype: Any) -> str:
    if isinstance(dtype, gpu_core.BarrierType | gpu_core.ClusterBarrierType):
        return "!plsim.barrier"
    if jnp.issubdtype(dtype, tpu_core.dma_semaphore):
        return "!tpu.dma_semaphore"
    if jnp.issubdtype(dtype, pallas_core.semaphore_dtype):
        return "!tpu.semaphore"
    if dtype == np.bool_:
        return "i1"
    if jnp.issubdtype(dtype, jnp.integer):
        return f"i{dtypes.itemsize_bits(dtype)}"
    if str(dtype) not in _FLOATS:
        raise Unsupported(f"plsim does not model the type {dtype}")
    return _FLOATS[str(dtype)]


def dtype_named(element: str) -> Any:
    """The inverse of `element_type`, for numbers. Integers are taken to be signed."""
    names = {"i1": "bool", **{f"i{bits}": f"int{bits}" for bits in (2, 4, 8, 16, 32, 64)}}
    names |= {theirs: ours for ours, theirs in _FLOATS.items()}
    if element not in names:
        raise Unsupported(f"plsim does not model the type {element}")
    return jnp.dtype(names[element])


@dataclasses.dataclass(frozen=True)
class Type:
    """A scalar or vector, or with `space` a ref. Unlike the IR's types, it knows signedness."""

    shape: tuple[int, ...]
    dtype: Any
    space: str | None = None

    def __str__(self) -> str:
        body = "".join(f"{size}x" for size in self.shape) + element_type(self.dtype)
        if self.space is None:
            return f"vector<{body}>" if self.shape else body
        return (
            f"memref<{body}, #plsim.memory_space<{self.space}>>"
            if self.space
            else f"memref<{body}>"
        )

    def with_shape(self, shape: Sequence[int]) -> Type:
        return dataclasses.replace(self, shape=tuple(map(int, shape)))


def quote(text: str) -> str:
    def spell(byte: int) -> str:
        return chr(byte) if 32 <= byte < 127 and byte not in b'"\\' else f"\\{byte:02X}"

    return '"' + "".join(map(spell, text.encode(errors="surrogateescape"))) + '"'


def attribute(value: Any) -> str:
    if isinstance(value, Verbatim | Type):
        return str(value)
    if isinstance(value, str):
        return quote(value)
    if isinstance(value, bool | np.bool_):
        return "true" if value else "false"
    if isinstance(value, Sequence):
        return "[" + ", ".join(map(attribute, value)) + "]"
    return str(int(value))


def dictionary(attributes: Mapping[str, Any]) -> str:
    """Leaves out the entries that are None."""
    entries = (
        f"{name} = {attribute(value)}" for name, value in attributes.items() if value is not None
    )
    return "{" + ", ".join(entries) + "}"
