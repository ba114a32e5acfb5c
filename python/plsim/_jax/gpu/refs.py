"""Refs, and the transforms that make views of them.

Tiling and swizzling decide only where SMEM keeps each element, so an allocation that states them is
kept in its logical order. Bytes are put where the hardware puts them only if another view can see
them: in a RefUnion, and under transforms that a kernel applies to a ref itself.
"""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Sequence
from typing import Any

import jax
import numpy as np
from jax.experimental import pallas as pl

from plsim._jax.gpu import tensor_memory
from plsim._jax.gpu.builder import Value
from plsim._jax.gpu.importer import Importer
from plsim._jax.ir_text import Type
from plsim._jax.private import core, dtypes, gpu_core, pallas_core, state_types

SMEM_ALIGNMENT = 1024
_STATED_LAYOUT = 1


@dataclasses.dataclass(frozen=True)
class Member:
    """One ref of a RefUnion, where JAX does not spell it out at each use."""

    offset: int
    aval: Any
    transforms: Sequence[Any]


@dataclasses.dataclass(frozen=True)
class Ref:
    value: Value
    # Older JAX starts each use with the inverses of the allocation's transforms; they are skipped.
    implied: tuple[type, ...] = ()
    members: Sequence[Member] = ()


def packed_bytes(shape: Sequence[int], dtype: Any) -> int:
    return -(-math.prod(shape) * int(dtypes.itemsize_bits(dtype)) // 8)


def unflatten(leaves: Sequence[Any], *trees: Any) -> list[Any]:
    """One object for each tree, or () for None; then the leaves that are left."""
    rest, objects = list(leaves), []
    for tree in trees:
        count = tree.num_leaves if tree else 0
        objects.append(tree.unflatten(rest[:count]) if tree else ())
        del rest[:count]
    return [*objects, rest]


def view(im: Importer, ref: Ref, transforms: Sequence[Any] = (), *, for_tma: bool = False) -> Value:
    """A TMA descriptor covers the whole array, so `for_tma` lets a slice pass its parent's edge."""
    transforms = list(transforms)
    if tuple(map(type, transforms[: len(ref.implied)])) != ref.implied:
        im.refuse("a ref is used without the transforms that it was allocated with")
    del transforms[: len(ref.implied)]
    value = ref.value
    while transforms:
        transform = transforms.pop(0)
        if type(transform).__name__ == "ExtractAliasedRef":
            value, transforms = _member(im, ref, transform, transforms)
        else:
            tiles, value = im.tiles.get(value.name), _apply(im, value, transform, for_tma)
            if tiles := _tiles_after(transform, tiles, len(value.shape)):
                im.tiles[value.name] = tiles
    return value


def tiles_of(transform: Any, rank: int) -> tuple[int, ...]:
    return (1,) * (rank - len(transform.tiling)) + tuple(transform.tiling)


def _tiles_after(transform: Any, tiles: tuple[int, ...] | None, rank: int) -> tuple[int, ...]:
    """Empty where there are none, or they are not known."""
    name = type(transform).__name__
    if name == "UntilingTransform":
        return tiles_of(transform, rank)
    if tiles is None or name == "ReshapeTransform":
        return ()
    if name == "NDIndexer":
        pairs = zip(tiles, transform.indices, strict=True)
        return tuple(tile for tile, index in pairs if hasattr(index, "stride"))
    return tuple(tiles[axis] for axis in getattr(transform, "permutation", range(rank)))


def _apply(im: Importer, value: Value, transform: Any, for_tma: bool) -> Value:
    match type(transform).__name__:
        case "NDIndexer":
            return _index(im, value, transform.indices, for_tma)
        case "ReshapeTransform":
            return im.reshape(value, transform.shape)
        case "TransposeTransform":
            return im.transpose(value, transform.permutation)
        case "UntilingTransform":
            return _untile(im, value, len(transform.tiling))
        case "ExpandLeadingBatchDimensionsTransform":
            batch, rank = transform.batch_shape, len(transform.batch_shape)
            split = value.shape[0], *batch, value.shape[1] // math.prod(batch)
            return im.transpose(im.reshape(value, split), [*range(1, rank + 1), 0, rank + 1])
        case "UnswizzleRef":
            return im.value("plsim.swizzle", [value], value.type, bytes=transform.swizzle)
        case "PeerMemRef":
            peer = im.logical_device(transform.device_id, transform.device_id_type)
            return im.value("plsim.remote", [value, peer], value.type)
        case "MulticastRef":
            return multicast(im, value)
        case "ClusterRefTransform":
            for name, index in zip(transform.dims, transform.idxs, strict=True):
                value = cluster_peer(im, value, name, index)
            return value
        case name:
            im.refuse(f"plsim has no model of the ref transform {name}")


def multicast(im: Importer, value: Value) -> Value:
    im.communicates = True
    return im.value("plsim.multicast", [value], value.type)


def cluster_peer(im: Importer, value: Value, axis_name: Any, index: Any) -> Value:
    operands = [value, _scalar(im, index)]
    return im.value("plsim.cluster_peer", operands, value.type, axis=im.cluster_axes(axis_name)[0])


def _scalar(im: Importer, index: Any) -> Value:
    value: Value = index if isinstance(index, Value) else im.constant(index)
    if value.shape:
        im.refuse("only a TMA copy can index by an array, and only along rows")
    return value


def _index(im: Importer, value: Value, indices: Sequence[Any], for_tma: bool) -> Value:
    if for_tma and len(indices) == 2 and isinstance(indices[0], Value) and indices[0].shape:
        im.require_blackwell("a TMA gather or scatter")
        value = _index(im, value, [pl.ds(0, value.shape[0]), indices[1]], for_tma)
        taken = value.type.with_shape([*indices[0].shape, *value.shape[1:]])
        return im.value("plsim.take", [value, indices[0]], taken)
    starts, sizes, strides, kept = [], [], [], []
    for index in indices:
        is_slice = hasattr(index, "stride")
        size = index.size if is_slice else 1
        if isinstance(size, Value):
            im.refuse("plsim has no model of a slice whose size is not static")
        starts.append(index.start if is_slice else index)
        sizes.append(int(size))
        strides.append(index.stride if is_slice else 1)
        kept += [size] if is_slice else []
    if (
        tuple(sizes) != value.shape
        or any(isinstance(start, Value) or start != 0 for start in starts)
        or set(strides) - {1}
    ):
        value = window(im, value, starts, sizes, strides, for_tma)
    if len(kept) == len(sizes):
        return value
    return im.value("tpu.memref_squeeze", [value], value.type.with_shape(kept))


def window(
    im: Importer,
    value: Value,
    starts: Sequence[Any],
    sizes: Sequence[int],
    strides: Sequence[int],
    for_tma: bool,
) -> Value:
    operands = [value, *(_scalar(im, start) for start in starts)]
    result = value.type.with_shape(sizes)
    tiles = im.tiles.get(value.name)
    return im.value(
        "plsim.slice",
        operands,
        result,
        strides=strides,
        within_parent=False if for_tma else None,
        tiles=tiles
        and [1 if size % tile else tile for size, tile in zip(sizes, tiles, strict=True)],
    )


def _untile(im: Importer, value: Value, rank: int) -> Value:
    """[..., tiles, tiles, in tile, in tile] becomes [..., rows, columns]."""
    leading = len(value.shape) - 2 * rank
    pairs = [(leading + axis, leading + rank + axis) for axis in range(rank)]
    shape = [
        *value.shape[:leading],
        *(value.shape[tiles] * value.shape[inner] for tiles, inner in pairs),
    ]
    return im.reshape(im.transpose(value, [*range(leading), *sum(pairs, ())]), shape)


def union_members(aval: Any, transforms: Sequence[Any]) -> tuple[int, list[Member]]:
    """The bytes or columns of a RefUnion, and its members. Each group starts at zero."""
    members: list[Member] = []
    if aval.memory_space == gpu_core.TMEM:
        size, offsets = tensor_memory.member_offsets(aval)
        return size, list(map(Member, offsets, jax.tree.leaves(aval.refs), transforms))
    size = 0
    for group in aval.refs:
        offset = 0
        for member in jax.tree.leaves(group):
            offset += -offset % SMEM_ALIGNMENT
            members.append(Member(offset, member, transforms[len(members)]))
            offset += packed_bytes(member.shape, member.dtype)
        size = max(size, offset)
    return size, members


def _member(im: Importer, ref: Ref, extract: Any, rest: list[Any]) -> tuple[Value, list[Any]]:
    if ref.members:
        member = ref.members[extract.idx]
        logical = core.ShapedArray(member.aval.shape, member.aval.dtype)
        physical = state_types.transform_type(member.transforms, logical)
        shape, dtype, offset = physical.shape, physical.dtype, member.offset
        rest = [*pallas_core.undo_transforms(logical, member.transforms), *rest]
    else:
        shape, dtype, offset = extract.shape, extract.dtype, extract.offset
    if ref.value.type.space == "tmem":
        cells = (member.aval if ref.members else extract).layout
        physical = Type(tuple(shape), np.dtype(dtype), "tmem")
        return tensor_memory.member_view(im, ref.value, physical, cells, offset), rest
    if dtypes.itemsize_bits(dtype) < 8:
        im.refuse("plsim has no model of a RefUnion with elements of less than a byte")
    # Under warpgroup semantics, JAX picks the tiling and swizzle of a matrix that states none.
    inferred = (
        im.geometry.params.lowering_semantics.name == "Warpgroup"
        and len(shape) > 1
        and not (rest and type(rest[0]).__name__ in ("UntilingTransform", "UnswizzleRef"))
    )
    layout = (
        _STATED_LAYOUT + 1 + offset // SMEM_ALIGNMENT + 1000 * extract.alias_group_idx
        if inferred
        else _STATED_LAYOUT
    )
    return im.value(
        "plsim.alias", [ref.value], Type(tuple(shape), dtype, "smem"), offset=offset, layout=layout
    ), rest
