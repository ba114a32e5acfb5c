"""Kernels that ship with JAX, on normally distributed operands.

Each comes in a large shape, for the benchmark, and in one just large enough to reuse every buffer.
"""

from __future__ import annotations

import dataclasses
import functools
import importlib
import itertools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.experimental import pallas as pl
from jax.experimental.pallas import tpu as pltpu
from jax.experimental.pallas import tpu_sc as plsc


@dataclasses.dataclass(frozen=True)
class Call:
    function: Callable[..., Any]
    args: tuple[Any, ...]


# By name. Each takes whether the shape is the large one.
WORKLOADS: dict[str, Callable[[bool], Call]] = {}
_seeds = itertools.count()


def chip_of(workload: str) -> str:
    if workload.startswith("subcore"):
        return "tpu-7x"
    if "tcgen05" in workload:
        return "b200"
    return "h100" if workload.startswith(("gpu", "wgmma")) else "tpu-v5e"


def _workload(build: Callable[[bool], Call]) -> Callable[[bool], Call]:
    WORKLOADS[build.__name__] = build
    return build


def _library(name: str) -> Any:
    return importlib.import_module(f"jax.experimental.pallas.ops.{name}")


def _normal(*shape: int, dtype: Any = jnp.bfloat16, scale: float = 1) -> Any:
    values = np.random.default_rng(next(_seeds)).standard_normal(shape, np.float32)
    return (values * scale).astype(dtype)


def _words(*values: Any) -> Any:
    return np.array(values, np.int32)


def _call(function: Any, *args: Any, **options: Any) -> Call:
    return Call(functools.partial(function, **options), args)


def _mesh() -> jax.sharding.Mesh:
    return jax.sharding.Mesh(np.array(jax.devices()), ("x",))


def _collective(function: Any, rows: int, large: bool) -> Call:
    blocks, tile = (4, 8192) if large else (2, 1024)
    call = functools.partial(function, axis_name="x", num_blocks=blocks, tile_size=tile, vec_size=4)
    split = jax.sharding.PartitionSpec("x")
    on_each = jax.shard_map(call, mesh=_mesh(), in_specs=split, out_specs=split, check_vma=False)
    x = _normal(jax.device_count() * rows, 1024 if large else 512, dtype=np.float32)
    return _call(on_each, jax.device_put(x, jax.NamedSharding(_mesh(), split)))


def small_steps(steps: int) -> Call:
    """Not from JAX: it isolates the cost of a grid step."""

    def add(x: Any, y: Any, out: Any) -> None:
        out[...] = x[...] + y[...]

    x, y = (_normal(steps * 8, 128, dtype=np.float32) for _ in range(2))
    tile = pl.BlockSpec((8, 128), lambda i: (i, 0))
    specs: dict[str, Any] = {"grid": (steps,), "in_specs": [tile, tile], "out_specs": tile}
    return _call(lambda x, y: pl.pallas_call(add, jax.typeof(x), **specs)(x, y), x, y)


def subcore_gather(rows: int) -> Call:
    """Not from JAX: all vector subcores look up rows of 512 bytes, 125 with each indirect DMA."""
    chunk = 125

    def gather(table: Any, ids_in: Any, out: Any, ids: Any, found: Any) -> None:
        @pl.loop(jax.lax.axis_index(("core", "subcore")), rows // chunk, step=32)
        def _(i: Any) -> None:
            pltpu.sync_copy(ids_in.at[i], ids)
            pltpu.sync_copy(table.at[ids], found)
            pltpu.sync_copy(found, out.at[pl.ds(i * chunk, chunk)])

    def call(table: Any, ids: Any) -> Any:
        return pl.kernel(
            gather,
            out_type=jax.ShapeDtypeStruct((rows, 128), np.float32),
            mesh=plsc.VectorSubcoreMesh(core_axis_name="core", subcore_axis_name="subcore"),
            scratch_types=[pltpu.VMEM((chunk,), np.int32), pltpu.VMEM((chunk, 128), np.float32)],
        )(table, ids.reshape(-1, chunk))

    ids = np.random.default_rng(0).integers(0, 100_000, rows, np.int32)
    return _call(call, _normal(100_000, 128, dtype=np.float32), ids)


def flash_attention(heads: int, tokens: int) -> Call:
    q, k, v = (_normal(1, heads, tokens, 128) for _ in range(3))
    attention = _library("tpu.flash_attention").flash_attention
    return _call(attention, q, k, v, causal=True, sm_scale=0.125)


@_workload
def tpu_many_small_steps(large: bool) -> Call:
    return small_steps(2048 if large else 4)


@_workload
def tpu_matmul(large: bool) -> Call:
    rows, depth, block = (2048, 2048, 256) if large else (256, 512, 128)
    a, b = _normal(rows, depth), _normal(depth, rows)
    matmul = _library("tpu.matmul").matmul
    return _call(matmul, a, b, block_shape=(block, block), out_dtype=jnp.float32)


@_workload
def tpu_flash_attention(large: bool) -> Call:
    return flash_attention(4, 1024) if large else flash_attention(2, 256)


@_workload
def tpu_splash_attention(large: bool) -> Call:
    splash = _library("tpu.splash_attention")
    heads, tokens = (4, 1024) if large else (2, 256)
    mask = splash.MultiHeadMask([splash.CausalMask((tokens, tokens))] * heads)
    kernel = splash.make_splash_mha_single_device(mask)
    q, k, v = (_normal(heads, tokens, 128, scale=scale) for scale in (0.125, 1, 1))
    return _call(lambda q, k, v: kernel(q, k, v), q, k, v)


@_workload
def tpu_grouped_matmul(large: bool) -> Call:
    sizes = _words(300, 0, 12, 500, 1, 723, 256, 256) if large else _words(100, 0, 156)
    depth, width = (512, 512) if large else (256, 128)
    rows, experts = _normal(sizes.sum(), depth), _normal(len(sizes), depth, width)
    return _call(_library("tpu.megablox").gmm, rows, experts, sizes)


def _page_table(sequences: int, pages: int) -> Any:
    return np.random.default_rng(0).permutation(_words(*range(pages))).reshape(sequences, -1)


@_workload
def tpu_paged_attention(large: bool) -> Call:
    lengths, pages = (_words(512, 77, 1, 300), 128) if large else (_words(128, 1, 77), 24)
    q = _normal(len(lengths), 16, 128, scale=0.125)
    k, v = (_normal(2, pages, 16, 128) for _ in range(2))
    attention = _library("tpu.paged_attention").paged_attention
    table = _page_table(len(lengths), pages)
    return _call(attention, q, k, v, lengths, table, pages_per_compute_block=8 if large else 2)


@_workload
def tpu_ragged_paged_attention(large: bool) -> Call:
    lengths = _words(400, 250, 27) if large else _words(100, 50)
    starts, pages = (_words(0, 100, 101, 128), 96) if large else (_words(0, 40, 64), 16)
    q, cache = _normal(starts[-1], 8, 128), _normal(pages, 16, 4, 128)
    args = (q, cache, lengths, _page_table(len(lengths), pages), starts, _words(len(lengths)))
    attention = _library("tpu.ragged_paged_attention").ragged_paged_attention
    blocks = {"num_kv_pages_per_block": 8 if large else 2, "num_queries_per_block": 32}
    return _call(attention, *args, sm_scale=0.125, **blocks)


@_workload
def tpu_all_gather(large: bool) -> Call:
    x = _normal(jax.device_count() * (128 if large else 16), 256, dtype=np.float32)
    return _call(_library("tpu.all_gather").all_gather, x, mesh=_mesh(), axis_name="x")


def wgmma_matmul(size: int, dtype: Any = jnp.bfloat16) -> Call:
    hopper = _library("gpu.hopper_matmul_mgpu")
    a, b = (_normal(size, size, dtype=dtype) for _ in range(2))
    config = hopper.TuningConfig(tile_m=128, tile_n=128, tile_k=64, max_concurrent_steps=2)
    return _call(lambda a, b: hopper.matmul(a, b, None, config), a, b)


def tcgen05_matmul(size: int) -> Call:
    blackwell = _library("gpu.blackwell_matmul_mgpu")
    # The same tile for each block as in wgmma_matmul, whose two warpgroups stand side by side.
    config = blackwell.TuningConfig(128, 256, 64, max_concurrent_steps=2, collective=False)
    return _call(blackwell.matmul_kernel, _normal(size, size), _normal(size, size), config=config)


@_workload
def gpu_matmul(large: bool) -> Call:
    return wgmma_matmul(1024 if large else 256, np.float16)


@_workload
def gpu_attention(large: bool) -> Call:
    attention = _library("gpu.attention_mgpu")
    shape = (1, 512, 2, 128) if large else (1, 256, 1, 64)
    q, k, v = (_normal(*shape, dtype=np.float16, scale=scale) for scale in (0.125, 1, 1))
    config = attention.TuningConfig(block_q=64, block_kv=64, max_concurrent_steps=2)
    return _call(attention.attention_with_pipeline_emitter, q, k, v, config=config)


def gpu_scatter_of_rows(rows: int, large: bool = False) -> Call:
    return _collective(_library("gpu.reduce_scatter_mgpu").reduce_scatter, rows, large)


@_workload
def gpu_reduce_scatter(large: bool) -> Call:
    return gpu_scatter_of_rows(1024 if large else 8 * jax.device_count(), large)


@_workload
def gpu_all_gather(large: bool) -> Call:
    return _collective(_library("gpu.all_gather_mgpu").all_gather, 128 if large else 16, large)
