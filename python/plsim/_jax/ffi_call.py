"""Lowers a launch to a call of the engine through XLA's foreign function interface."""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import hashlib
import json
import linecache
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from plsim import _core
from plsim._jax.ir_text import quote
from plsim._jax.private import core, dtypes, effects, hlo, ir, mlir, sharding_impls


@functools.cache
def register_targets() -> None:
    """Not on import, since recording on hardware has no compiled part."""
    for name, handler in _core.xla_handlers().items():
        jax.ffi.register_ffi_target(name, handler, platform="cpu")


class LaunchEffect(effects.Effect):  # type: ignore[misc]
    """Keeps launches in one order on all devices; without it, their meetings could cross."""

    def __str__(self) -> str:
        return "plsim"

    def __reduce__(self) -> str:
        return "LAUNCH_EFFECT"  # so that a deserialised executable has the same one


LAUNCH_EFFECT = LaunchEffect()
for _allowed in (
    effects.ordered_effects,
    effects.shardable_ordered_effects,
    effects.lowerable_effects,
    effects.control_flow_allowed_effects,
    effects.remat_allowed_effects,
    effects.custom_derivatives_allowed_effects,
):
    _allowed.add_type(LaunchEffect)


def _digest(chip: _core.Chip, text: str) -> str:
    return hashlib.sha256(f"{chip.name}\n{text}".encode()).hexdigest()


def compile_kernel(chip: _core.Chip, text: str) -> str:
    """Returns the digest by which launches name the kernel."""
    digest = _digest(chip, text)
    _core.compile(chip, digest, text)
    # A notebook keeps its cells there, with no time of change, since they are in no file.
    for file, entry in list(linecache.cache.items()):
        if len(entry) == 4 and entry[1] is None and quote(file) in text:
            _core.remember_source(file, "".join(entry[2]))
    return digest


@contextlib.contextmanager
def substituted(chip: _core.Chip, original: str, replacement: str) -> Iterator[None]:
    """Launches of the IR `original` run `replacement`, which must have the same signature."""
    _core.substitute(chip, _digest(chip, original), replacement)
    try:
        yield
    finally:
        _core.substitute(chip, _digest(chip, original), original)


@dataclasses.dataclass(frozen=True)
class Kernel:
    name: str
    ir: str
    aliases: Sequence[tuple[int, int]]  # input, output
    boolean_storage: Any  # the dtype in which the chip keeps booleans
    metadata: Mapping[str, str] = dataclasses.field(default_factory=dict)


def mesh_size(ctx: Any) -> int:
    """The number of devices in the shard_map around a launch."""
    axes = ctx.module_context.axis_context
    return int(axes.mesh.size) if isinstance(axes, sharding_impls.SPMDAxisContext) else 1


def _plain(aval: Any) -> Any:
    physical = core.physical_aval(getattr(aval, "inner_aval", aval))
    return core.ShapedArray(physical.shape, physical.dtype)


def _passed_dtype(dtype: Any, kernel: Kernel) -> Any:
    """With an element of less than a byte in the low bits of a byte of its own."""
    if dtype == np.bool_:
        return np.dtype(kernel.boolean_storage)
    return np.dtype(np.uint8) if dtypes.itemsize_bits(dtype) < 8 else dtype


def _recode(array: jax.Array, dtype: Any) -> jax.Array:
    if np.bool_ in (array.dtype, dtype):
        return array.astype(dtype)
    bits = min(dtypes.itemsize_bits(array.dtype), dtypes.itemsize_bits(dtype))
    narrow = jnp.dtype(f"uint{bits}")
    if dtype == np.uint8:
        return lax.bitcast_convert_type(array, narrow).astype(dtype)
    return lax.bitcast_convert_type(array.astype(narrow), dtype)


def _converted(ctx: Any, value: Any, before: Any, after: Any) -> Any:
    if before.dtype == after.dtype:
        return value
    convert: Callable[..., Any] = mlir.lower_fun(
        lambda x: _recode(x, after.dtype), multiple_results=False
    )
    return convert(
        ctx.replace(
            avals_in=[before], avals_out=[after], tokens_in=mlir.TokenSet(), tokens_out=None
        ),
        value,
    )[0]


def device_index(ctx: Any) -> Any:
    if mesh_size(ctx) == 1:
        return mlir.ir_constant(np.int32(0))
    return hlo.convert(
        ir.RankedTensorType.get((), ir.IntegerType.get_signless(32)), hlo.partition_id()
    )


def emit(chip: _core.Chip, ctx: Any, kernel: Kernel, args: Sequence[Any]) -> list[Any]:
    digest = compile_kernel(chip, kernel.ir)

    def passed(aval: Any) -> Any:
        if dtypes.itemsize_bits(aval.dtype) in (2, 4):  # packed, so that an alias stays in place
            return aval
        return aval.update(dtype=_passed_dtype(aval.dtype, kernel))

    inputs, outputs = ([_plain(aval) for aval in avals] for avals in (ctx.avals_in, ctx.avals_out))
    operands = [
        _converted(ctx, arg, aval, passed(aval)) for arg, aval in zip(args, inputs, strict=True)
    ]
    token = ctx.tokens_in.get(LAUNCH_EFFECT)
    partitioned = getattr(ctx.module_context.axis_context, "num_devices", 1) > 1

    def row_major(avals: Sequence[Any]) -> list[list[int]]:
        return [list(reversed(range(aval.ndim))) for aval in avals]

    call = mlir.custom_call(
        "plsim_launch",
        result_types=[token.type]
        + [
            ir.RankedTensorType.get(aval.shape, mlir.dtype_to_ir_type(passed(aval).dtype))
            for aval in outputs
        ],
        operands=[token, device_index(ctx), *operands],
        backend_config={
            "chip": ir.StringAttr.get(chip.name),
            "digest": ir.StringAttr.get(digest),
            "ir": ir.StringAttr.get(kernel.ir),
            # If only some devices failed, the others would wait for them in XLA's collectives.
            "may_fail": ir.BoolAttr.get(mesh_size(ctx) == 1 and not partitioned),
        },
        api_version=4,
        has_side_effect=not partitioned,
        operand_layouts=[[], [], *row_major(inputs)],
        result_layouts=[[], *row_major(outputs)],
        operand_output_aliases={source + 2: target + 1 for source, target in kernel.aliases},
    )
    if kernel.metadata:  # where and as JAX puts it, for tools that read the HLO
        text = json.dumps(kernel.metadata, sort_keys=True, indent=0, separators=(",", ":"))
        attributes = {"kernel_metadata": ir.StringAttr.get(text)}
        call.attributes["mhlo.frontend_attributes"] = ir.DictAttr.get(attributes)
    token, *results = call.results
    if LAUNCH_EFFECT in ctx.tokens_in.effects():
        ctx.set_tokens_out(ctx.tokens_in.update_tokens(mlir.TokenSet({LAUNCH_EFFECT: token})))
    return [
        _converted(ctx, result, passed(aval), aval)
        for result, aval in zip(results, outputs, strict=True)
    ]
