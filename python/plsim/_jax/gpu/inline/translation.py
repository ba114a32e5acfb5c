"""Translates the MLIR ops of a body, one by one."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from typing import Any

import jax.numpy as jnp
import numpy as np

from plsim._jax import ir_text
from plsim._jax.gpu import refs
from plsim._jax.gpu.builder import Value
from plsim._jax.gpu.inline import ptx
from plsim._jax.gpu.inline.effects import Effects
from plsim._jax.gpu.inline.lanes import (
    AT_LEAST,
    FLAG,
    INDEX,
    LESS,
    NOT_EQUAL,
    WARP_LANES,
    Item,
    Known,
    Lanes,
)
from plsim._jax.private import ir

_MOST_ITERATIONS = 1024
# Those that an elementwise op may have, and that promise or hint but change no result.
_HARMLESS_ATTRIBUTES = ("overflowFlags", "isExact", "nonNeg")

# By the op's name. Each takes the translation and the op, and gives its one result or a list.
_OPS: dict[str, Callable[..., Any]] = {}


def _translates(*names: str) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    def register(function: Callable[..., Any]) -> Callable[..., Any]:
        _OPS.update(dict.fromkeys(names, function))
        return function

    return register


def _dtype_of(mlir_type: Any) -> Any:
    name = str(getattr(mlir_type, "element_type", mlir_type))
    return INDEX if name == "index" else ir_text.dtype_named(name)


def _length_of(mlir_type: Any) -> int:
    return int(np.prod(getattr(mlir_type, "shape", ())))


class Translation:
    def __init__(self, lanes: Lanes, block: Any) -> None:
        self.lanes, self.effects = lanes, Effects(lanes)
        # By MLIR value. An item keeps its own type through bitcasts, until an op needs the other.
        self.items: dict[Any, Any] = {}
        self._block = block

    def argument(self, mlir_type: Any, item: Value | None) -> Any:
        argument = self._block.add_argument(mlir_type, ir.Location.unknown())
        self.items[argument] = item
        return argument

    def operand(self, value: Any) -> Item:
        return self.lanes.as_type(self.items[value], _dtype_of(value.type))

    def operands(self, values: Any) -> list[Item]:
        return list(map(self.operand, values))

    def ref(self, value: Any) -> Value:
        ref: Value | None = self.items[value]
        if ref is None:
            self.lanes.im.refuse("plsim has no model of an access to a ref that has transforms")
        return ref

    def run_body(self, block: Any) -> None:
        def note(op: Any) -> Any:
            self.effects.has_stores |= op.name.endswith(".store")
            return ir.WalkResult.ADVANCE

        block.owner.operation.walk(note)
        self.run(block)

    def run(self, block: Any) -> list[Item]:
        """Gives what the block yields."""
        for op in (each.operation for each in block.operations):
            if op.name == "scf.yield":
                return self.operands(op.operands)
            is_elementwise = op.name.startswith(("arith.", "math."))
            if op.name not in _OPS and not is_elementwise:
                self.lanes.im.refuse(f"plsim has no model of the op {op.name}")
            translate: Callable[..., Any] = _OPS.get(op.name, _elementwise)
            results = translate(self, op)
            results = results if isinstance(results, list) else [results]
            self.items.update(zip(op.results, results, strict=False))
        return []


def _elementwise(t: Translation, op: Any) -> Item:
    attributes: dict[str, Any] = {}
    for name in ("predicate", "fastmath", *_HARMLESS_ATTRIBUTES):
        if name in op.attributes:
            attributes[name] = op.attributes[name]
    if len(attributes) < len(op.attributes) or len(op.results) != 1:
        t.lanes.im.refuse(f"plsim has no model of this form of the op {op.name}")
    return t.lanes.apply(
        op.name,
        t.operands(op.operands),
        _dtype_of(op.result.type),
        predicate=attributes["predicate"].value if "predicate" in attributes else None,
        fastmath=ir_text.Verbatim(attributes["fastmath"]) if "fastmath" in attributes else None,
    )


@_translates("arith.floordivsi", "arith.ceildivsi")
def _rounded_quotient(t: Translation, op: Any) -> Item:
    lanes, dtype = t.lanes, _dtype_of(op.result.type)
    a, b = t.operands(op.operands)
    quotient, rest = (lanes.apply(name, [a, b], dtype) for name in ("arith.divsi", "arith.remsi"))
    zero, is_floor = Known.of(0, dtype), "floor" in op.name
    signs = lanes.apply("arith.xori", [rest, b], dtype)
    flags = [
        lanes.apply("arith.cmpi", [rest, zero], FLAG, predicate=NOT_EQUAL),
        lanes.apply("arith.cmpi", [signs, zero], FLAG, predicate=LESS if is_floor else AT_LEAST),
    ]
    step = lanes.resized(lanes.apply("arith.andi", flags, FLAG), dtype, is_signed=is_floor)
    return lanes.apply("arith.addi", [quotient, step], dtype)


@_translates("arith.constant", "llvm.mlir.constant")
def _constant(t: Translation, op: Any) -> Item:
    value, dtype = op.attributes["value"], _dtype_of(op.result.type)
    if isinstance(op.result.type, ir.VectorType):
        if not value.is_splat:
            return t.lanes.columns(t.lanes.im.constant(np.array(list(value))[:, None], dtype))
        element = t.lanes.im.constant(value.get_splat_value().value, dtype)
        return t.lanes.columns(element, _length_of(op.result.type))
    if jnp.issubdtype(dtype, jnp.floating):
        return t.lanes.im.constant(value.value, dtype)
    return Known.of(value.value, dtype)


@_translates("llvm.mlir.undef", "llvm.mlir.poison", "llvm.mlir.zero")
def _blank(t: Translation, op: Any) -> Item:
    """What a body starts a register from, before it inserts the elements."""
    zero = t.lanes.im.constant(0, _dtype_of(op.result.type))
    return t.lanes.columns(zero, _length_of(op.result.type))


@_translates("arith.index_cast", "arith.index_castui")
def _index_cast(t: Translation, op: Any) -> Item:
    is_signed = op.name == "arith.index_cast"
    return t.lanes.resized(t.operand(op.operands[0]), _dtype_of(op.result.type), is_signed)


@_translates("arith.bitcast", "vector.bitcast", "llvm.bitcast", "vector.shape_cast")
def _same_bits(t: Translation, op: Any) -> Any:
    return t.items[op.operands[0]]


@_translates("vector.broadcast", "vector.splat")
def _broadcast(t: Translation, op: Any) -> Item:
    length = _length_of(op.result.type)
    return t.lanes.columns(
        t.items[op.operands[0]] if length == 1 else t.operand(op.operands[0]), length
    )


def _position(t: Translation, op: Any, operands: int) -> int:
    """Of the element that an op extracts or inserts. A further operand may give it."""
    if len(op.operands) == operands:
        position: int = op.attributes["static_position"][0]
        return position
    index = t.operand(op.operands[operands])
    if not isinstance(index, Known) or index.constant is None:
        t.lanes.im.refuse(f"plsim has no model of {op.name} at a position that is no constant")
    return index.constant


@_translates("vector.extract", "llvm.extractelement")
def _extract(t: Translation, op: Any) -> Any:
    if _length_of(op.operands[0].type) == 1:
        return t.items[op.operands[0]]
    return t.lanes.rows(t.operand(op.operands[0]), _position(t, op, 1))


@_translates("vector.extract_strided_slice")
def _extract_slice(t: Translation, op: Any) -> Item:
    start = op.attributes["offsets"][0].value
    return t.lanes.rows(t.operand(op.operands[0]), start, _length_of(op.result.type))


@_translates("vector.insert", "llvm.insertelement", "vector.insert_strided_slice")
def _insert(t: Translation, op: Any) -> Item:
    part, whole = list(op.operands)[:2][:: -1 if op.name.startswith("llvm") else 1]
    start = op.attributes["offsets"][0].value if "strided" in op.name else _position(t, op, 2)
    end, length = start + _length_of(part.type), _length_of(whole.type)
    before = [t.lanes.rows(t.operand(whole), 0, start)] if start else []
    after = [t.lanes.rows(t.operand(whole), end, length - end)] if end < length else []
    return t.lanes.joined([*before, t.operand(part), *after])


@_translates("vector.from_elements")
def _from_elements(t: Translation, op: Any) -> Item:
    return t.lanes.joined(t.operands(op.operands))


@_translates("vector.shuffle", "llvm.shufflevector")
def _shuffle(t: Translation, op: Any) -> Item:
    both, picked = t.lanes.joined(t.operands(op.operands)), list(op.attributes["mask"])
    if picked == list(range(both.shape[0])):
        return both
    return t.lanes.joined([t.lanes.rows(both, max(index, 0)) for index in picked])


@_translates("llvm.extractvalue")
def _member(t: Translation, op: Any) -> Any:
    return t.items[op.operands[0]][op.attributes["position"][0]]


@_translates("gpu.thread_id", "gpu.block_dim")
def _thread_id(t: Translation, op: Any) -> Item:
    is_x = re.search(r"\bx\b", str(op.attributes["dimension"]))
    if op.name == "gpu.block_dim":
        return Known.of(t.lanes.block_size if is_x else 1, INDEX)
    return t.lanes.thread_ids if is_x else Known.of(0, INDEX)


@_translates("nvvm.elect.sync")
def _elect(t: Translation, op: Any) -> Item:
    return Known.of(t.lanes.thread_ids.table % WARP_LANES == 0, FLAG)


def _kind_in_whole_warps(t: Translation, op: Any) -> str:
    mask = t.operand(op.operands[0])
    if not isinstance(mask, Known) or mask.constant != 2**WARP_LANES - 1:
        t.lanes.im.refuse(f"plsim has no model of {op.name} among only some lanes of a warp")
    return str(op.attributes["kind"])


@_translates("nvvm.vote.sync")
def _vote(t: Translation, op: Any) -> Item:
    kind = re.search(r"\b(any|all)\b", _kind_in_whole_warps(t, op))
    if kind is None:
        t.lanes.im.refuse(f"plsim has no model of the vote {op.attributes['kind']}")
    return t.lanes.vote(t.operand(op.operands[1]), kind[1] == "all")


@_translates("nvvm.shfl.sync")
def _exchange(t: Translation, op: Any) -> Item:
    kind = re.search(r"\b(idx|bfly)\b", _kind_in_whole_warps(t, op))
    _, item, lane, clamp = t.operands(op.operands)
    is_plain = isinstance(clamp, Known) and clamp.constant == WARP_LANES - 1
    if kind is None or not is_plain or not isinstance(lane, Known):
        t.lanes.im.refuse(f"plsim has no model of this form of the op {op.name}")
    own = np.arange(t.lanes.count) if kind[1] == "bfly" else np.zeros(t.lanes.count, np.int64)
    return t.lanes.from_lanes(item, Known.of(lane.table ^ own, lane.dtype))


@_translates("memref.collapse_shape", "memref.expand_shape", "memref.cast")
def _reshape_ref(t: Translation, op: Any) -> Value:
    return t.lanes.im.reshape(t.ref(op.operands[0]), op.result.type.shape)


@_translates("memref.subview")
def _subview(t: Translation, op: Any) -> Value:
    ref, *dynamic = op.operands
    offsets, sizes, strides = (
        list(op.attributes[f"static_{x}"]) for x in ("offsets", "sizes", "strides")
    )
    if min(sizes + strides, default=0) < 0:
        t.lanes.im.refuse("plsim has no model of a slice whose size is not static")
    given = (t.lanes.uniform(each, "a slice") for each in t.operands(dynamic))
    starts = [next(given) if x == ir.ShapedType.get_dynamic_size() else x for x in offsets]
    window = refs.window(t.lanes.im, t.ref(ref), starts, sizes, strides, False)
    return t.lanes.im.value(
        "tpu.memref_squeeze", [window], window.type.with_shape(op.result.type.shape)
    )


@_translates("memref.load", "vector.load")
def _load(t: Translation, op: Any) -> Item:
    ref, *indices = op.operands
    return t.effects.load(t.ref(ref), t.operands(indices), _length_of(op.result.type))


@_translates("memref.store", "vector.store")
def _store(t: Translation, op: Any) -> None:
    value, ref, *indices = op.operands
    t.effects.store(t.operand(value), t.ref(ref), t.operands(indices), _length_of(value.type))


@_translates("scf.if")
def _if(t: Translation, op: Any) -> list[Item]:
    """Both sides run, each in the lanes that take it."""
    lanes, condition = t.lanes, t.operand(op.operands[0])
    opposite = lanes.apply("arith.xori", [condition, Known.of(True, FLAG)], FLAG)
    sides = []
    for region, flags in zip(op.regions, (condition, opposite), strict=True):
        with t.effects.only_in(flags):
            sides.append(t.run(region.blocks[0]) if len(region.blocks) else [])
    return [
        lanes.apply("arith.select", [condition, *pair], pair[0].dtype)
        for pair in zip(*sides, strict=True)
    ]


@_translates("scf.for")
def _for(t: Translation, op: Any) -> list[Item]:
    items, body = t.operands(op.operands), op.regions[0].blocks[0]
    bounds = [x.table.item() for x in items[:3] if isinstance(x, Known) and x.table.size == 1]
    if len(bounds) < 3 or bounds[2] < 1 or len(range(*bounds)) > _MOST_ITERATIONS:
        t.lanes.im.refuse(f"a loop must have constant bounds, and at most {_MOST_ITERATIONS} steps")
    carried = items[3:]
    for step in range(*bounds):
        t.items.update(zip(body.arguments, [Known.of(step, items[0].dtype), *carried], strict=True))
        carried = t.run(body)
    return carried


def _as_ptx(t: Translation, text: str, operands: Sequence[Item] = ()) -> None:
    ptx.run(t.lanes, t.effects, text, [], operands)


@_translates("llvm.inline_asm")
def _assembly(t: Translation, op: Any) -> Any:
    constraints = list(filter(None, op.attributes["constraints"].value.split(",")))
    text, inputs = op.attributes["asm_string"].value, [t.items[each] for each in op.operands]
    results = ptx.run(t.lanes, t.effects, text, constraints, inputs)
    return results if len(results) < 2 else tuple(results)


@_translates("nvvm.fence.proxy")
def _proxy_fence(t: Translation, op: Any) -> None:
    _as_ptx(t, "fence.proxy." + re.split("[<> ]", str(op.attributes["kind"]))[-2])


@_translates("nvvm.tcgen05.wait")
def _wait(t: Translation, op: Any) -> None:
    t.effects.synchronise("plsim.wait_tmem", stores="store" in str(op.attributes["kind"]))


@_translates("nvvm.tcgen05.fence")
def _tensor_fence(t: Translation, op: Any) -> None:
    t.effects.synchronise("plsim.tensor_fence", after="after" in str(op.attributes["kind"]))


@_translates("nvvm.barrier", "nvvm.barrier.arrive", "gpu.barrier", "nvvm.barrier0")
def _barrier(t: Translation, op: Any) -> None:
    if len(op.results):
        t.lanes.im.refuse(f"plsim has no model of this form of the op {op.name}")
    given = t.operands(op.operands) or [Known.of(0, INDEX)]
    operands = ", ".join(f"${index}" for index in range(len(given)))
    _as_ptx(t, f"bar.{'arrive' if 'arrive' in op.name else 'sync'} {operands}", given)


# The lanes of a warp never race here.
@_translates("nvvm.bar.warp.sync")
def _warp_barrier(t: Translation, op: Any) -> None:
    pass
