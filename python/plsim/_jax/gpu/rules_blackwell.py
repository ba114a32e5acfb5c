"""Rules for tensor memory, tcgen05 and cluster launch control."""

from __future__ import annotations

import functools
import math
from collections.abc import Hashable, Sequence
from typing import Any

import jax
import numpy as np

from plsim._jax.gpu import divergence, refs
from plsim._jax.gpu.builder import BOOL, I32, Value
from plsim._jax.gpu.importer import Importer, rule
from plsim._jax.gpu.layouts import LANES
from plsim._jax.gpu.refs import Ref, unflatten, view


def _pair(im: Importer, axis: Hashable | None) -> list[int] | None:
    return None if axis is None else im.cluster_axes(axis)


@rule("async_load")
def _load(im: Importer, ref: Ref, *leaves: Any, tree: Any, **params: Any) -> Any:
    if params.get("reduce"):
        chip = im.geometry.chip.name
        raise ValueError(f"async_load_tmem can reduce only from sm_103 on, and the chip is {chip}")
    value = im.value("plsim.tmem_load", [view(im, ref, tree.unflatten(leaves))], im.result)
    return [value] if "reduce" in params else value


@rule("async_store_tmem")
def _store(im: Importer, ref: Ref, value: Value, *leaves: Any, tree: Any) -> None:
    target = view(im, ref, tree.unflatten(leaves))
    if im.active_warps is None or target.shape[:-1] != (LANES,):
        divergence.require_all_warps(im)
        im.op("plsim.tmem_store", [value, target])
        return
    shape = LANES // divergence.WARPS, target.shape[1]
    for warp in range(divergence.WARPS):
        start = warp * shape[0], 0
        rows = [im.part(value, start, shape), refs.window(im, target, start, shape, (1, 1), False)]
        is_active = im.element(im.active_warps, [warp])
        im.when(is_active, functools.partial(im.op, "plsim.tmem_store", rows))


@rule("wait_load_tmem", "commit_tmem")
def _wait(im: Importer) -> None:
    im.require_blackwell("tensor memory")
    im.op("plsim.wait_tmem", stores=im.primitive == "commit_tmem")


@rule("async_copy_smem_to_tmem", "async_copy_scales_to_tmem", "async_copy_sparse_metadata_to_tmem")
def _copy(im: Importer, smem: Ref, tmem: Ref, *leaves: Any, **params: Any) -> None:
    smem_transforms, tmem_transforms, _ = unflatten(
        leaves, params["smem_tree"], params["tmem_tree"]
    )
    source, target = view(im, smem, smem_transforms), view(im, tmem, tmem_transforms)
    if "scales" in im.primitive and len(source.shape) == 4:
        # Scale (r, s) is at [r // 128, s // 4, r % 32, 4 * (r % 128 // 32) + s % 4]. For a pair
        # with 64 rows a block, r // 128 counts in the third dimension.
        tiles, depth, rows, _ = source.shape
        source = im.reshape(source, (tiles, depth, rows // 32, 32, 4, 4))
        source = im.transpose(source, (0, 2, 4, 3, 1, 5))
    elif "sparse" in im.primitive:
        source = im.transpose(source, (0, 2, 1, 3))
    operands = [source, im.reshape(target, source.shape)]
    im.op("plsim.tcgen05_copy", operands, collective=_pair(im, params["collective_axis"]))


@rule("tcgen05_mma")
def _mma(
    im: Importer, d: Ref, a: Ref, b: Ref, accumulate: Value, *rest: Any, **params: Any
) -> None:
    present = {
        "barrier": params["arrive"],
        "a_scale": params["scaled"],
        "b_scale": params["scaled"],
        "a_sparse_metadata": params["sparse"],
    }
    names = ["acc", "a", "b", *(name for name in present if present[name])]
    given, leaves = [d, a, b, *rest[: len(names) - 3]], rest[len(names) - 3 :]
    transforms = unflatten(leaves, *(params[f"{name}_transforms_tree"] for name in names))
    views = dict(zip(names, map(functools.partial(view, im), given, transforms), strict=True))
    barrier, pair = views.pop("barrier", None), _pair(im, params["collective_axis"])
    operands = list(views.values())
    im.op(
        "plsim.tcgen05_mma",
        [*operands[:3], accumulate, *operands[3:]],
        operandSegmentSizes=[1, 1, 1, 1, *map(int, list(present.values())[1:])],
        collective=pair,
    )
    if barrier is not None:
        im.op("plsim.tcgen05_commit", [barrier], collective=pair)


@rule("tcgen05_commit_arrive")
def _commit(im: Importer, barrier: Ref, *leaves: Any, **params: Any) -> None:
    im.require_blackwell("tcgen05")
    transforms, predicate = unflatten(leaves, params["barrier_transforms_tree"])
    operands, pair = [view(im, barrier, transforms)], _pair(im, params["collective_axis"])
    im.when(
        predicate[0] if predicate else None,
        lambda: im.op("plsim.tcgen05_commit", operands, collective=pair),
    )


@rule("try_cluster_cancel")
def _try_cancel(im: Importer, answer: Ref, barrier: Ref, *leaves: Any, **params: Any) -> None:
    im.require_blackwell("cluster launch control")
    trees = (params[f"{part}_transforms_tree"] for part in ("result", "barrier"))
    answer_transforms, barrier_transforms, _ = unflatten(leaves, *trees)
    names = im.geometry.axis_names
    # Older JAX takes no axes, and leaves the request to the first thread of the whole cluster.
    axes = params.get("collective_axes", (*names.cluster, *filter(None, [names.wg])))

    def is_first(axes: Sequence[Hashable]) -> Value:
        indices = [im.constant(0), *map(im.axis_index, axes)]
        return im.expand(lambda indices: sum(indices) == 0, indices)

    operands = [view(im, answer, answer_transforms), view(im, barrier, barrier_transforms)]
    expects = is_first([axis for axis in axes if axis == names.wg])
    im.op("plsim.try_cluster_cancel", [*operands, expects, is_first(axes)])


@rule("query_cluster_cancel")
def _query_cancel(
    im: Importer, answer: Ref, *leaves: Any, grid_names: Any, transforms_tree: Any
) -> list[Value]:
    im.require_blackwell("cluster launch control")
    transforms, _ = unflatten(leaves, transforms_tree)
    operands = [view(im, answer, transforms)]
    cluster, has_succeeded = im.op("plsim.query_cluster_cancel", operands, [I32, BOOL])

    def index(name: Hashable) -> Value:
        size, *inner = im.geometry.grid[im.geometry.axis_names.grid.index(name) :]
        stride, count = np.int32(math.prod(inner)), np.int32(size)
        return im.expand(lambda x: jax.lax.rem(jax.lax.div(x, stride), count), cluster)

    return [*map(index, grid_names), has_succeeded]
