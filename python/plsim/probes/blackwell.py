"""The probes for tcgen05, of which no recording is known."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax.experimental.pallas import mosaic_gpu as plgpu

from plsim.probes.gpu_memory import launch
from plsim.probes.probe import (
    TENSOR_CORE_TYPES,
    Array,
    Probe,
    like,
    positive,
    signed,
    with_hard_cases,
)

_ROWS = 128
_untyped: Any = plgpu  # the newest JAX's types call its transforms abstract


def _per_swizzle(dtype: Any) -> int:
    is_float = jnp.issubdtype(dtype, jnp.floating)
    return 1024 // int((jnp.finfo(dtype) if is_float else jnp.iinfo(dtype)).bits)


def _smem(x: Array) -> Any:
    transforms = (
        _untyped.TilingTransform((8, _per_swizzle(x.dtype))),
        _untyped.SwizzleTransform(128),
    )
    return plgpu.SMEM(x.shape, x.dtype, transforms=transforms if x.ndim == 2 else ())


def _product(a: Array, b: Array, result: Any, **extras: tuple[Array, Any]) -> Any:
    """a @ b.T twice over, so that the second starts from a sum. Each extra has its TMEM type."""
    arrays = [a, b, *(array for array, _ in extras.values())]

    def kernel(gmem: Any, out: Any, smem: Any, tmem: Any, d: Any, landed: Any, done: Any) -> None:
        for source, target in zip(gmem, smem, strict=True):
            plgpu.copy_gmem_to_smem(source, target, landed)
        plgpu.barrier_wait(landed)
        for name, source in zip(extras, smem[2:], strict=True):
            is_scale = name.endswith("scale")
            copy = (
                plgpu.async_copy_scales_to_tmem
                if is_scale
                else plgpu.async_copy_sparse_metadata_to_tmem
            )
            copy(source, tmem[name])
        for accumulate in (False, True):
            plgpu.tcgen05_mma(d, smem[0], smem[1].T, accumulate=accumulate, **tmem)
        plgpu.tcgen05_commit_arrive(done)
        plgpu.barrier_wait(done)
        out[...] = plgpu.async_load_tmem(d).astype(out.dtype)

    # JAX does not store 16-bit values in this layout straight to GMEM. Widening them is exact.
    out = like(np.empty((_ROWS, len(b))), "float32" if result == "float16" else result)
    scratch = (
        list(map(_smem, arrays)),
        {name: tmem for name, (_, tmem) in extras.items()},
        plgpu.TMEM(out.shape, result, packed=False),
        plgpu.Barrier(num_arrivals=len(arrays)),
        plgpu.Barrier(orders_tensor_core=True),
    )
    return launch(kernel, out, *scratch)(arrays)


def _operands(dtype: Any, binades: float = 4, depth: int = 1) -> list[Array]:
    shape = _ROWS, depth * _per_swizzle(dtype)
    return [signed(binades, shape, seed, dtype) for seed in range(2)]


def _dense() -> Iterator[Probe]:
    for operand, result in TENSOR_CORE_TYPES:
        a, b = _operands(operand)
        name = f"tcgen05-{operand}-into-{result}"
        yield Probe(name, partial(_product, a, b, result))
        hard_a, hard_b, _ = with_hard_cases(a[None], b[None], np.zeros((_ROWS, 1), result))
        yield Probe(f"{name}-special", partial(_product, hard_a[0], hard_b[0], result))
    a, b = (np.arange(_ROWS * 128).reshape(_ROWS, 128) * step % 251 for step in (3, 7))
    yield Probe("tcgen05-uint8", partial(_product, a.astype(np.uint8), b.astype(np.uint8), "int32"))


def _scaled() -> Iterator[Probe]:
    for name, operand, scale, block in [
        ("mxfp8", "float8_e4m3fn", "float8_e8m0fnu", 32),
        ("mxfp4", "float4_e2m1fn", "float8_e8m0fnu", 32),
        ("nvfp4", "float4_e2m1fn", "float8_e4m3fn", 16),
    ]:
        a, b = _operands(operand, 2)
        count, binades = a.shape[1] // block, 20 if "e8m0" in scale else 6
        tmem = plgpu.TMEM((_ROWS, count), scale, layout=plgpu.TMEMLayout.SCALES_LAYOUT)
        scales = {
            key: (positive(binades, (1, count // 4, 32, 16), seed, scale), tmem)
            for seed, key in enumerate(["a_scale", "b_scale"])
        }
        yield Probe(f"tcgen05-{name}", partial(_product, a, b, "float32", **scales))


def _sparse() -> Iterator[Probe]:
    for operand in ("float16", "float8_e4m3fn"):
        a, b = _operands(operand)[0], _operands(operand, depth=2)[1]
        pairs = np.random.default_rng(0).random((a.size // 2, 4)).argsort()[:, :2]
        stored = np.sort(pairs).reshape(1, -1, _ROWS, 64).astype(jnp.uint2)
        tmem = plgpu.TMEM(a.shape, jnp.uint2, layout=plgpu.TMEMLayout.SPARSE_METADATA_LAYOUT)
        run = partial(_product, a, b, "float32", a_sparse_metadata=(stored, tmem))
        yield Probe(f"tcgen05-sparse-{operand}", run)


def probes() -> Iterator[Probe]:
    for group in (_dense, _scaled, _sparse):
        yield from group()
