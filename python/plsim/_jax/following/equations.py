"""What each sort of equation does with the elements of its operands."""

from __future__ import annotations

import dataclasses
import enum
from collections.abc import Iterator, Sequence
from typing import Any

import jax.numpy as jnp

from plsim._jax.ffi_call import LAUNCH_EFFECT
from plsim._jax.private import core, dtypes, pallas_core, sharding_impls, tpu_core


class Sort(enum.Enum):
    LAUNCH = enum.auto()
    EMPTY = enum.auto()
    SAME = enum.auto()  # each result is an operand: the same memory, in the same order
    ELEMENTWISE = enum.auto()
    REDUCTION = enum.auto()
    MOVE = enum.auto()  # of elements, which does to masks what it does to data
    CALL = enum.auto()
    RUN_STATE = enum.auto()
    SHARD_MAP = enum.auto()
    COND = enum.auto()
    WHILE = enum.auto()
    SCAN = enum.auto()
    OPAQUE = enum.auto()  # uses all its operands


_NAMES = {
    Sort.LAUNCH: "pallas_call mpmd_map",
    Sort.EMPTY: "empty",
    Sort.SAME: """reshape squeeze optimization_barrier sharding_constraint layout_constraint
        with_memory_space_constraint reshard mesh_cast name stop_gradient pvary device_put""",
    Sort.ELEMENTWISE: """copy convert_element_type bitcast_convert_type reduce_precision add add_any
        sub mul div rem neg abs sign max min clamp pow integer_pow square sqrt rsqrt exp exp2 expm1
        log log1p log2 logistic tanh sin cos erf erfc floor ceil round is_finite and or xor not eq
        ne lt le gt ge shift_left shift_right_logical shift_right_arithmetic tan asin acos atan
        atan2 sinh cosh asinh acosh atanh cbrt erf_inv lgamma digamma nextafter population_count
        clz""",
    Sort.REDUCTION: "reduce_sum reduce_prod reduce_max reduce_min reduce_and reduce_or",
    Sort.MOVE: """transpose rev broadcast_in_dim tile concatenate stack split unstack pad slice
        dynamic_slice dynamic_update_slice gather select_n scatter scatter-add scatter-mul
        scatter-min scatter-max psum psum_invariant pmax pmin ppermute all_gather all_to_all""",
    Sort.CALL: """jit closed_call eval_jaxpr custom_jvp_call custom_vjp_call custom_vmap_call
        checkpoint remat2""",
    Sort.RUN_STATE: "run_state",
    Sort.SHARD_MAP: "shard_map",
    Sort.COND: "cond",
    Sort.WHILE: "while",
    Sort.SCAN: "scan",
}
_SORTS = {name: sort for sort, names in _NAMES.items() for name in names.split()}
_COLLECTIVES = ("psum", "pmax", "pmin", "ppermute", "all_", "reduce_scatter", "ragged_all_to_all")


def opened(jaxpr: Any) -> Any:
    return jaxpr if isinstance(jaxpr, core.Jaxpr) else jaxpr.jaxpr


def closed(jaxpr: Any, constants: Sequence[Any] = ()) -> Any:
    """Newer JAX has one class for both."""
    return getattr(core, "ClosedJaxpr", core.Jaxpr)(jaxpr, constants)


def launches(equation: Any) -> bool:
    return LAUNCH_EFFECT in equation.effects


def is_semaphore(aval: Any) -> bool:
    return jnp.issubdtype(getattr(aval, "dtype", bool), pallas_core.semaphore_dtype)


def _can_have_a_mask(aval: Any) -> bool:
    return (
        isinstance(aval, core.ShapedArray)
        and not dtypes.issubdtype(aval.dtype, dtypes.extended)
        and not aval.sharding.spec.unreduced
    )


def sort_of(equation: Any) -> Sort:
    name, params = equation.primitive.name, equation.params
    sort = _SORTS.get(name, Sort.OPAQUE)
    if name == "reshape" and params["dimensions"] is not None:
        sort = Sort.MOVE
    match sort:
        case Sort.ELEMENTWISE | Sort.REDUCTION | Sort.MOVE:
            avals = [atom.aval for atom in (*equation.invars, *equation.outvars)]
            is_followed = all(map(_can_have_a_mask, avals)) and (
                name != "bitcast_convert_type" or avals[0].shape == avals[1].shape
            )
        case Sort.RUN_STATE:
            is_followed = launches(equation) and all(params["is_initialized"])
        case Sort.WHILE:
            is_followed = launches(equation) and LAUNCH_EFFECT not in params["cond_jaxpr"].effects
        case Sort.SCAN:
            is_followed = launches(equation)
        case _:
            is_followed = True
    return sort if is_followed else Sort.OPAQUE


def moved_operands(equation: Any) -> Sequence[int]:
    """Of a Sort.MOVE. The others say where elements go."""
    count, name = len(equation.invars), equation.primitive.name.partition("-")[0]
    special = {
        "dynamic_slice": [0],
        "gather": [0],
        "dynamic_update_slice": [0, 1],
        "scatter": [0, 2],
        "select_n": range(1, count),
    }
    return special.get(name, range(count))


def keeps_all_of(equation: Any, operand: int) -> bool:
    """Whether every element of the operand is certain to affect each result."""
    name = equation.primitive.name.partition("-")[0]
    if any(result.aval.size == 0 for result in equation.outvars):
        return False
    if name == "pad":
        return operand == 0 and min(map(min, equation.params["padding_config"]), default=0) >= 0
    if name == "dynamic_update_slice":
        return operand == 1
    if name == "select_n":
        return operand == 0
    return name not in (
        "slice",
        "dynamic_slice",
        "gather",
        "scatter",
        "split",
        "unstack",
        "ppermute",
    )


def body_name(equation: Any) -> str:
    return next(
        name for name in ("jaxpr", "call_jaxpr", "call", "body_jaxpr") if name in equation.params
    )


def body_of(equation: Any) -> Any:
    return equation.params[body_name(equation)]


def can_be_inlined(equation: Any) -> bool:
    """Of a Sort.CALL: whether its program stays the same."""
    params = equation.params
    shardings = (*params.get("in_shardings", ()), *params.get("out_shardings", ()))
    return (
        not (equation.effects or opened(body_of(equation)).constvars)
        and all(isinstance(each, sharding_impls.UnspecifiedValue) for each in shardings)
        and not any((*params.get("in_layouts", ()), *params.get("out_layouts", ())))
    )


@dataclasses.dataclass(frozen=True)
class Loop:
    """Where the operands of a while loop or a scan go. The rest are sliced, and stacked."""

    first: int  # the first operand that the body gets
    fixed: int  # of those, how many are the same at each step
    carried: int

    @classmethod
    def of(cls, equation: Any) -> Loop:
        params = equation.params
        if equation.primitive.name == "while":
            return cls(params["cond_nconsts"], params["body_nconsts"], len(equation.outvars))
        body = opened(params["jaxpr"])

        def unstacked(outer: Sequence[Any], inner: Sequence[Any]) -> int:
            ranks = (
                (len(getattr(x.aval, "shape", ())) for x in pair)
                for pair in zip(outer, inner, strict=True)
            )
            return sum(outside == inside for outside, inside in ranks)

        carried = unstacked(equation.outvars, body.outvars)
        return cls(0, unstacked(equation.invars, body.invars) - carried, carried)


def is_removable(launch: Any) -> bool:
    """Whether XLA drops the launch if none of its results is used."""
    params = launch.params["compiler_params"]
    if params is not None and not isinstance(params, tpu_core.CompilerParams):
        return False
    side_effects = getattr(params, "has_side_effects", False)
    return side_effects not in (True, tpu_core.SideEffectType.SIDE_EFFECTING)


def starts_early(launch: Any) -> bool:
    """Whether a GPU may run it beside the launch before it."""
    return any(
        each.primitive.name.startswith("griddepcontrol_wait")
        for kernel in core.jaxprs_in_params(launch.params)
        for each in walk(kernel)
    )


def is_collective(equation: Any) -> bool:
    return bool(equation.primitive.name.startswith(_COLLECTIVES))


def walk(jaxpr: Any) -> Iterator[Any]:
    """All equations outside kernels. A jaxpr that several of them share is visited once."""
    pending, seen = [jaxpr], set()
    while pending:
        for equation in opened(pending.pop()).eqns:
            yield equation
            if sort_of(equation) is Sort.LAUNCH:
                continue
            for inner in core.jaxprs_in_params(equation.params):
                pending += [] if id(inner) in seen else [inner]
                seen.add(id(inner))
