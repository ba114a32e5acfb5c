"""Scalars that differ between the warps of a warpgroup, as a vote in inline_mgpu gives.

A branch on one runs each side once, for the warps that take it. What cannot be done for only some
warps is refused at run time, and only if they do disagree.
"""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import jax
import jax.numpy as jnp

from plsim._jax.gpu.builder import Value
from plsim._jax.private import core

if TYPE_CHECKING:
    from plsim._jax.gpu.importer import Importer

WARPS = 4
CALLS = ("jit", "closed_call", "eval_jaxpr", "custom_jvp_call", "custom_vjp_call")
# These look at `active_warps` themselves, hold others, or do no harm if all warps do them.
_MAY_DIVERGE = (
    *CALLS,
    *[
        "cond",
        "scan",
        "while",
        "get",
        "load",
        "async_load",
        "async_store_tmem",
        "barrier_arrive",
        "inline_mgpu",
    ],
)


@dataclasses.dataclass(frozen=True)
class PerWarp:
    values: Value


def count_of(im: Importer, flags: Value) -> Value:
    return im.expand(lambda flags: flags.astype(jnp.int32).sum(dtype=jnp.int32), flags)


def expect_all(im: Importer, flags: Value, reason: str) -> None:
    holds = im.expand(lambda count: count == flags.shape[0], count_of(im, flags))
    im.op("plsim.expect", [holds], reason=reason)


def require_all_warps(im: Importer) -> None:
    if im.active_warps is not None:
        expect_all(im, im.active_warps, f"only some warps of a warpgroup reach {im.primitive}")


def agreed(im: Importer, operand: Any) -> Any:
    if not isinstance(operand, PerWarp):
        return operand
    first = im.element(operand.values, [0])
    reason = f"{im.primitive} gets a scalar that differs between warps"
    expect_all(im, im.expand(jnp.equal, operand.values, first), reason)
    return first


def apply(im: Importer, rule: Callable[..., Any], equation: Any, operands: Sequence[Any]) -> Any:
    if equation.effects and im.primitive not in _MAY_DIVERGE:
        require_all_warps(im)
    if im.primitive in CALLS or not any(isinstance(each, PerWarp) for each in operands):
        return rule(im, *operands, **equation.params)
    if im.primitive == "cond" and isinstance(operands[0], PerWarp) and not equation.outvars:
        return _branch(im, equation.params["branches"], operands[0].values, operands[1:])
    if _is_scalar_arithmetic(equation):
        axes = [0 if isinstance(each, PerWarp) else None for each in operands]
        each_warp = jax.vmap(functools.partial(equation.primitive.bind, **equation.params), axes)
        return PerWarp(im.expand(each_warp, *(getattr(x, "values", x) for x in operands)))
    return rule(im, *(agreed(im, each) for each in operands), **equation.params)


def _is_scalar_arithmetic(equation: Any) -> bool:
    avals = [atom.aval for atom in (*equation.invars, *equation.outvars)]
    return (
        not (equation.effects or equation.primitive.multiple_results)
        and getattr(jax.lax, f"{equation.primitive.name}_p", None) is equation.primitive
        and all(isinstance(aval, core.ShapedArray) and not aval.shape for aval in avals)
    )


def _branch(im: Importer, branches: Sequence[Any], index: Value, operands: Sequence[Any]) -> None:
    outer = im.active_warps
    for number, branch in enumerate(branches):
        takers = im.expand(jnp.equal, index, number)
        im.active_warps = takers if outer is None else im.expand(jnp.bitwise_and, takers, outer)
        is_taken = im.expand(lambda count: count > 0, count_of(im, im.active_warps))
        im.when(is_taken, functools.partial(im.call, branch, operands))
    im.active_warps = outer
