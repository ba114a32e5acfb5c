"""Rules for allocations and for the accesses that a thread makes itself."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from plsim._jax import names
from plsim._jax.gpu import refs, tensor_memory
from plsim._jax.gpu.builder import Value
from plsim._jax.gpu.importer import Importer, rule
from plsim._jax.gpu.layouts import LANES, first_access
from plsim._jax.gpu.refs import Ref, view
from plsim._jax.gpu.rules_arithmetic import combiner
from plsim._jax.ir_text import Type
from plsim._jax.private import gpu_core, pallas_core, state_types

# Older JAX gives run_scoped the tiled shape and the inverse transforms; newer, the logical shape.
_ALLOCATES_PHYSICAL_SHAPES = not hasattr(gpu_core.GPUMemoryRef, "get_ref_transforms")


def load(im: Importer, ref: Value, **attributes: Any) -> Value:
    return im.value("plsim.load", [ref], Type(ref.shape, ref.dtype), **attributes)


def store(im: Importer, value: Value, ref: Value, **attributes: Any) -> None:
    im.op("plsim.store", [im.broadcast(value, ref.shape), ref], **attributes)


def _alloc(im: Importer, aval: Any, space: str, owner: str, name: str, **attributes: Any) -> Value:
    result = Type(tuple(aval.shape), aval.dtype, space)
    return im.value("plsim.alloc", [], result, name=name, owner=owner, **attributes)


def _registers(im: Importer, name: str, initial: Value) -> Ref:
    ref = _alloc(im, initial, "registers", "thread", name or "accumulator")
    store(im, initial, ref)
    return Ref(ref)


def _barriers(im: Importer, aval: Any, name: str) -> Ref:
    arrivals, groups = aval.dtype.num_arrivals, None
    if isinstance(aval.dtype, gpu_core.ClusterBarrierType):
        groups = [im.cluster_axes(axes) for axes in aval.dtype.collective_axes]
        lines = [math.prod(im.geometry.cluster[axis] for axis in group) for group in groups]
        arrivals *= sum(lines) - len(lines) + 1
    kind = (aval.dtype, math.prod(aval.shape))
    slot = im.barrier_slots.setdefault(
        (kind, im.barriers_in_use.count(kind)), len(im.barrier_slots)
    )
    im.barriers_in_use.append(kind)
    return Ref(
        _alloc(
            im,
            aval,
            "smem",
            "block",
            name or "barrier",
            offset=slot,
            arrivals=arrivals,
            collective=groups,
            leader=getattr(aval.dtype, "leader_tracked", False) or None,
        )
    )


def _smem(im: Importer, aval: Any, name: str, transforms: Sequence[Any]) -> Ref:
    implied: tuple[type, ...] = ()
    members: Sequence[refs.Member] = ()
    if isinstance(aval, getattr(pallas_core, "AbstractRefUnion", ())):
        size, members = refs.union_members(aval, transforms)
        aval = jax.ShapeDtypeStruct((size,), np.int8)
    elif _ALLOCATES_PHYSICAL_SHAPES:
        aval, implied = state_types.transform_type(transforms, aval), tuple(map(type, transforms))
    offset = im.smem_top + -im.smem_top % refs.SMEM_ALIGNMENT
    im.smem_top = offset + refs.packed_bytes(aval.shape, aval.dtype)
    im.smem_bytes = max(im.smem_bytes, im.smem_top)
    # Only a picture of the buffer needs the swizzle: the engine keeps it in its logical order.
    swizzle = next((each.swizzle for each in transforms if hasattr(each, "swizzle")), None)
    ref = _alloc(im, aval, "smem", "block", name or "SMEM buffer", offset=offset, swizzle=swizzle)
    rearranging = [each for each in transforms if not hasattr(each, "swizzle")]
    if not members and [hasattr(each, "tiling") for each in rearranging] == [True]:
        im.tiles[ref.name] = refs.tiles_of(rearranging[0], len(ref.shape))
    return Ref(ref, implied, members)


def _tmem(im: Importer, aval: Any, name: str, transforms: Sequence[Any]) -> Ref:
    im.require_blackwell("tensor memory")
    implied: tuple[type, ...] = ()
    members: Sequence[refs.Member] = ()
    first = jax.tree.leaves(aval.refs)[0] if hasattr(aval, "refs") else aval
    im.has_collective_tmem |= bool(first.collective)
    if isinstance(aval, getattr(pallas_core, "AbstractRefUnion", ())):
        columns, members = refs.union_members(aval, transforms)
        aval = jax.ShapeDtypeStruct((LANES, columns), np.int32)
    else:
        columns = tensor_memory.columns_of(aval)
        if _ALLOCATES_PHYSICAL_SHAPES:
            aval = state_types.transform_type(transforms, aval)
            implied = tuple(map(type, transforms))
    offset, im.tmem_top = im.tmem_top, im.tmem_top + columns
    im.tmem_peak = max(im.tmem_peak, im.tmem_top)
    ref = _alloc(im, aval, "tmem", "block", name or "TMEM buffer", offset=offset, columns=columns)
    return Ref(ref, implied, members)


def _allocate(im: Importer, aval: Any, name: str, transforms: Sequence[Any]) -> Ref:
    if isinstance(aval, gpu_core.WGMMAAbstractAccumulatorRef):
        return _registers(im, name, im.broadcast(im.constant(0, aval.dtype), aval.shape))
    if aval.memory_space == gpu_core.TMEM:
        return _tmem(im, aval, name, transforms)
    dtype = getattr(aval.inner_aval, "dtype", np.int8)
    if isinstance(dtype, gpu_core.BarrierType | gpu_core.ClusterBarrierType):
        return _barriers(im, aval, name)
    if jnp.issubdtype(dtype, pallas_core.semaphore_dtype):
        offset, im.semaphore_top = im.semaphore_top, im.semaphore_top + math.prod(aval.shape)
        return Ref(_alloc(im, aval, "gmem", "block", name or "semaphore", offset=offset))
    if aval.memory_space != gpu_core.SMEM:
        im.refuse(f"plsim has no model of scratch memory in {aval.memory_space}")
    return _smem(im, aval, name, transforms)


@rule("run_scoped")
def _run_scoped(
    im: Importer,
    *operands: Any,
    jaxpr: Any,
    collective_axes: Any,
    ref_transforms: Sequence[Any],
    **_: Any,
) -> list[Any]:
    tops, barriers = (im.smem_top, im.tmem_top, im.semaphore_top), len(im.barriers_in_use)
    count = len(ref_transforms)
    variables = jaxpr.invars[len(jaxpr.invars) - count :]
    known = jaxpr.debug_info.arg_names or ()
    allocated = [
        _allocate(im, variable.aval, name, transforms)
        for variable, name, transforms in zip(
            variables, known if len(known) == count else [""] * count, ref_transforms, strict=True
        )
    ]
    im.op("plsim.enter_scope", [ref.value for ref in allocated], collective=bool(collective_axes))
    results = im.call(jaxpr, [*operands, *allocated])
    im.smem_top, im.tmem_top, im.semaphore_top = tops
    del im.barriers_in_use[barriers:]
    return results


@rule("run_state")
def _run_state(im: Importer, *operands: Any, jaxpr: Any, **_: Any) -> list[Any]:
    arguments = [
        operand if isinstance(operand, Ref) else _registers(im, name, operand)
        for operand, name in zip(operands, names.parameter_names(jaxpr), strict=True)
    ]
    returned = im.call(jaxpr, arguments)
    im.op("plsim.wait_wgmma", pending=0)
    pairs = list(zip(arguments, operands, strict=True))
    # In JAX's lowering, what the body returns takes the place of the accumulators' final values.
    values = iter(returned + [load(im, ref.value) for ref, given in pairs if ref is not given])
    return [ref if ref is given else next(values) for ref, given in pairs]


@rule("get_global")
def _get_global(im: Importer, *, what: Any) -> Ref:
    name = im.user_frames and names.assigned_name(im.user_frames[0])
    return Ref(_alloc(im, what, "gmem", "device", name or "global semaphore"))


@rule("get_barrier_semaphore")
def _get_barrier_semaphore(im: Importer) -> Ref:
    im.uses_barrier_semaphore = True
    return Ref(_alloc(im, im.result, "gmem", "device", "barrier semaphore", persistent=True))


@rule("get", "load")
def _get(im: Importer, ref: Ref, *leaves: Any, tree: Any, layout: Any = None, **_: Any) -> Value:
    source, layout = view(im, ref, tree.unflatten(leaves)), layout or im.stated_layout
    # The engine keeps a tiled buffer in its logical order, and so does not know its banks.
    is_plain = source.type.space == "smem" and not (
        ref.members or ref.implied or im.tiles.get(ref.value.name)
    )
    return load(im, source, **first_access(layout, source.shape) if layout and is_plain else {})


@rule("swap")
def _swap(im: Importer, ref: Ref, value: Value, *leaves: Any, tree: Any) -> Value:
    target = view(im, ref, tree.unflatten(leaves))
    before = load(im, target)
    store(im, value, target)
    return before


@rule("store")
def _store(im: Importer, ref: Ref, value: Value, *leaves: Any, tree: Any, **_: Any) -> None:
    store(im, value, view(im, ref, tree.unflatten(leaves)))


@rule("mgpu_atomic_store")
def _atomic(im: Importer, *leaves: Any, args_tree: Any, atomic_type: Any, **_: Any) -> None:
    ref, transforms, value = args_tree.unflatten(leaves)
    target = view(im, ref, transforms)
    im.op(
        "plsim.atomic",
        [im.broadcast(value, target.shape), target],
        kind=combiner(atomic_type.value, value.dtype),
        vector_bytes=im.emitted.multimem_bytes(im.frame),
    )


@rule("multimem_store")
def _multimem_store(
    im: Importer, value: Value, ref: Ref, *leaves: Any, transforms_tree: Any, **_: Any
) -> None:
    transforms, _rest = refs.unflatten(leaves, transforms_tree)
    target = refs.multicast(im, view(im, ref, transforms))
    store(im, value, target, vector_bytes=im.emitted.multimem_bytes(im.frame))


@rule("multimem_load_reduce")
def _load_reduce(
    im: Importer, ref: Ref, *leaves: Any, tree: Any, reduction_op: str, **_: Any
) -> Value:
    im.communicates = True
    source = view(im, ref, tree.unflatten(leaves))
    return im.value(
        "plsim.multimem_load_reduce",
        [source],
        im.result,
        kind=combiner(reduction_op, source.dtype),
        vector_bytes=im.emitted.multimem_bytes(im.frame),
    )
