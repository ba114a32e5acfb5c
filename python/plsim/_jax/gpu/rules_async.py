"""Rules for TMA, wgmma, barriers and semaphores."""

from __future__ import annotations

from typing import Any

import jax

from plsim._jax.gpu import divergence, refs
from plsim._jax.gpu.builder import BOOL, Value
from plsim._jax.gpu.importer import Importer, rule
from plsim._jax.gpu.refs import Ref, unflatten, view
from plsim._jax.gpu.rules_arithmetic import combiner, is_unsigned
from plsim._jax.gpu.rules_memory import load, store
from plsim._jax.private import pallas_primitives


def _static(im: Importer, params: dict[str, Any], name: str) -> int:
    """What newer JAX passes as a parameter, and older JAX as a literal that is the last operand."""
    return int(params[name] if name in params else im.last_literal())


def _as_emitted(im: Importer, smem: Value, bulk_copy: str, may_be_bulk: bool) -> dict[str, Any]:
    """The attributes that say how a copy treats its window of GMEM."""
    tiles = im.tiles.get(smem.name)
    emitted = im.emitted.at(im.frame) if may_be_bulk and not tiles else ""
    # A line that makes copies of both sorts does not tell which this one is, and JAX may infer
    # tiles for a matrix.
    is_certain = "bulk.tensor" not in emitted or len(smem.shape) == 1
    return {"tiles": tiles, "bulk": (bulk_copy in emitted and is_certain) or None}


@rule("copy_gmem_to_smem")
def _tma_load(
    im: Importer, source: Ref, target: Ref, barrier: Ref, *leaves: Any, **params: Any
) -> None:
    trees = (params[f"{part}_transforms_treedef"] for part in ("src", "dst", "barrier"))
    source_transforms, target_transforms, barrier_transforms, predicate = unflatten(leaves, *trees)
    gmem = view(im, source, source_transforms, for_tma=True)
    smem = view(im, target, target_transforms)
    operands = [gmem, smem, view(im, barrier, barrier_transforms)]
    axes, leader = params["collective_axes"], params["leader_tracked"]
    if leader is not None:
        im.require_blackwell("a leader-tracked copy")
    partition = getattr(leader, "axis", None)
    if partition is not None:
        starts: list[Any] = [0] * len(gmem.shape)
        starts[partition] = im.expand(
            lambda rank: rank * smem.shape[partition], im.axis_index(axes[0])
        )
        operands[0] = refs.window(im, gmem, starts, smem.shape, [1] * len(starts), for_tma=True)
    attributes = {
        "fill": params["oob_mode"].name.lower() if params["oob_mode"] is not None else "zeros",
        "collective": None if axes is None else im.cluster_axes(axes),
        "leader": None if leader is None else "replicated" if partition is None else "partitioned",
    }
    may_be_bulk = attributes["fill"] == "undefined" and axes is None
    attributes |= _as_emitted(im, smem, "cp.async.bulk.shared", may_be_bulk)
    im.when(
        predicate[0] if predicate else None, lambda: im.op("plsim.tma_load", operands, **attributes)
    )


@rule("copy_smem_to_gmem")
def _tma_store(im: Importer, source: Ref, target: Ref, *leaves: Any, **params: Any) -> None:
    trees = (params[f"{part}_transforms_treedef"] for part in ("src", "dst"))
    source_transforms, target_transforms, predicate = unflatten(leaves, *trees)
    operands = [
        view(im, source, source_transforms),
        view(im, target, target_transforms, for_tma=True),
    ]
    kind = params["reduction_op"] and combiner(params["reduction_op"], operands[0].dtype)
    attributes = {"kind": kind, **_as_emitted(im, operands[0], "cp.async.bulk.global", not kind)}
    im.when(
        predicate[0] if predicate else None,
        lambda: im.op("plsim.tma_store", operands, **attributes),
    )
    if params["commit_group"]:
        im.op("plsim.commit_group")


@rule("async_store_smem")
def _async_store(
    im: Importer, value: Value, ref: Ref, barrier: Ref, block: Value, *leaves: Any, **params: Any
) -> None:
    trees = (params[f"{part}_transforms_treedef"] for part in ("ref", "barrier"))
    ref_transforms, barrier_transforms, _ = unflatten(leaves, *trees)
    own = [view(im, ref, ref_transforms), view(im, barrier, barrier_transforms)]
    theirs = [refs.cluster_peer(im, each, params["cluster_dim"], block) for each in own]
    im.op(
        "plsim.async_store",
        [value, *theirs],
        kind=params["atomic"] and combiner(params["atomic"], value.dtype),
    )


@rule("commit_group", "commit_smem")
def _commit(im: Importer) -> None:
    im.op(f"plsim.{im.primitive}")


@rule("wait_smem_to_gmem")
def _wait_stores(im: Importer, *operands: Value, wait_read_only: bool, **params: Any) -> None:
    im.op("plsim.wait_stores", pending=_static(im, params, "n"), read_only=wait_read_only)


def _tensor_fence(im: Importer, barrier: Value, *, after: bool) -> None:
    if getattr(barrier.dtype, "orders_tensor_core", False):
        im.require_blackwell("a barrier with orders_tensor_core")
        with im.unhashed():
            im.op("plsim.tensor_fence", after=after)


def _arrive(im: Importer, barrier: Value) -> None:
    if im.active_warps is None:
        im.op("plsim.barrier_arrive", [barrier])
    else:
        im.op("plsim.arrive_in_part", [barrier, divergence.count_of(im, im.active_warps)])


@rule("barrier_arrive", "barrier_wait", "barrier_arrive_and_wait")
def _barrier(im: Importer, barrier: Ref, *leaves: Any, transforms_treedef: Any, **_: Any) -> None:
    transforms, predicate = unflatten(leaves, transforms_treedef)
    cell = view(im, barrier, transforms)
    if "arrive" in im.primitive:
        _tensor_fence(im, cell, after=False)
        im.when(predicate[0] if predicate else None, lambda: _arrive(im, cell))
    if "wait" in im.primitive:
        im.op("plsim.barrier_wait", [cell])
        _tensor_fence(im, cell, after=True)


@rule("barrier_test")
def _barrier_test(im: Importer, barrier: Ref, *leaves: Any, transforms_treedef: Any) -> Value:
    cell = view(im, barrier, transforms_treedef.unflatten(leaves))
    is_complete = im.value("plsim.barrier_test", [cell], BOOL)
    _tensor_fence(im, cell, after=True)
    return is_complete


@rule("wgmma_ref", "wgmma")
def _wgmma(im: Importer, accumulator: Any, a: Any, b: Ref, *leaves: Any, **params: Any) -> None:
    if not isinstance(accumulator, Ref):
        im.refuse("the accumulator must be a ref")
    trees = (params[f"{part}_transforms_tree"] for part in ("acc", "a", "b"))
    accumulator_transforms, a_transforms, b_transforms, _ = unflatten(leaves, *trees)
    left = view(im, a, a_transforms) if isinstance(a, Ref) else a
    operands = [view(im, accumulator, accumulator_transforms), left, view(im, b, b_transforms)]
    im.op("plsim.wgmma", operands, unsigned=is_unsigned(left.dtype) or None)


@rule("wgmma_wait")
def _wgmma_wait(im: Importer, *operands: Value, **params: Any) -> None:
    im.op("plsim.wait_wgmma", pending=_static(im, params, "n"))


@rule("wgmma_accumulator_deref")
def _read_accumulator(im: Importer, accumulator: Ref, *, wait_n: int | None) -> Value:
    if wait_n is not None:
        im.op("plsim.wait_wgmma", pending=wait_n)
    return load(im, accumulator.value)


@rule("wgmma_accumulator_store")
def _write_accumulator(im: Importer, accumulator: Ref, value: Value) -> Value:
    store(im, value, accumulator.value)
    return value


def _signal(
    im: Importer, semaphore: Value, amount: Any, device: Any, id_type: Any, **attributes: Any
) -> None:
    if device is not None:
        semaphore = im.value(
            "plsim.remote", [semaphore, im.logical_device(device, id_type)], semaphore.type
        )
    im.op("plsim.semaphore_signal", [semaphore, amount], **attributes)


@rule("semaphore_signal")
def _semaphore_signal(
    im: Importer,
    *leaves: Any,
    args_tree: Any,
    device_id_type: Any,
    memory_scope: str = "sys",
    **_: Any,
) -> None:
    ref, transforms, amount, device, _core = args_tree.unflatten(leaves)
    _signal(im, view(im, ref, transforms), amount, device, device_id_type, scope=memory_scope)


@rule("semaphore_signal_parallel")
def _signal_parallel(im: Importer, *leaves: Any, args_tree: Any) -> None:
    by_mesh = pallas_primitives.DeviceIdType.MESH
    late_fence = jax.__version_info__ < (0, 12, 2) or None  # since then, it comes before them all
    for ref, transforms, amount, device in zip(*args_tree.unflatten(leaves), strict=True):
        semaphore = view(im, ref, transforms)
        _signal(im, semaphore, amount, device, by_mesh, scope="sys", late_fence=late_fence)


@rule("semaphore_signal_multicast")
def _signal_multicast(im: Importer, *leaves: Any, args_tree: Any, **_: Any) -> None:
    ref, transforms, amount = args_tree.unflatten(leaves)
    im.op(
        "plsim.semaphore_signal",
        [refs.multicast(im, view(im, ref, transforms)), amount],
        scope="sys",
    )


@rule("semaphore_wait")
def _semaphore_wait(
    im: Importer, *leaves: Any, args_tree: Any, memory_scope: str = "sys", **params: Any
) -> None:
    ref, transforms, amount = args_tree.unflatten(leaves)[:3]
    decrement = _static(im, params, "decrement")
    im.op(
        "plsim.semaphore_wait",
        [view(im, ref, transforms), amount],
        scope=memory_scope,
        decrement=bool(decrement),
    )


@rule("semaphore_read")
def _semaphore_read(im: Importer, *leaves: Any, args_tree: Any) -> Value:
    return im.value("tpu.sem_read", [view(im, *args_tree.unflatten(leaves))], im.result)
