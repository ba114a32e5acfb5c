"""The shadows of the results of equations that only move or combine elements."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import jax
from jax import lax

from plsim._jax.following import equations
from plsim._jax.following.commands import MASK, mask_type
from plsim._jax.following.equations import Sort
from plsim._jax.following.shadows import (
    NO_SLOT,
    Empty,
    Mask,
    Shadow,
    Slot,
    Writer,
    index_literal,
    size_of,
)
from plsim._jax.private import core


def follow(writer: Writer, equation: Any, shadows: Sequence[Shadow]) -> Sequence[Shadow]:
    sort = equations.sort_of(equation)
    if sort is Sort.SAME:
        return _same(writer, equation, shadows)
    if len(shadows) == 1 and isinstance(shadows[0], Empty) and not equation.effects:
        return [shadows[0]] * len(equation.outvars)
    is_local = writer.everywhere is None and not any(isinstance(each, Mask) for each in shadows)
    if is_local and (slot := _by_the_engine(writer, equation, sort, shadows)):
        return [slot]
    result = mask_type(equation.outvars[0].aval)
    if equation.primitive.name == "select_n" and shadows[0]:
        [picked] = _moved_masks(writer, equation, shadows, equations.moved_operands(equation))
        both = [writer.as_mask(picked, result), writer.as_mask(shadows[0], equation.invars[0].aval)]
        return [Mask(writer.add(lax.max_p, both, result))]
    if sort is Sort.MOVE:
        return _moved_masks(writer, equation, shadows, equations.moved_operands(equation))
    masks = [
        writer.as_mask(shadow, operand.aval)
        for shadow, operand in zip(shadows, equation.invars, strict=True)
        if shadow
    ]
    if sort is Sort.REDUCTION:
        return [Mask(writer.add(lax.reduce_max_p, masks, result, axes=equation.params["axes"]))]
    combined = writer.as_mask(None, result)
    for mask in masks:
        combined = writer.add(lax.max_p, [combined, mask], result)
    return [Mask(combined)]


def copied(writer: Writer, slot: Slot, aval: Any) -> Slot:
    """A copy has the same undefined elements, and no past."""
    copy, size = writer.new_slot(), size_of(aval, None)
    writer.command("slice", [copy.number, slot.number, NO_SLOT, size, size], [index_literal(0)])
    return copy


def _same(writer: Writer, equation: Any, shadows: Sequence[Shadow]) -> Sequence[Shadow]:
    if equation.primitive.name in ("reshape", "squeeze", "pvary"):
        is_split = isinstance(shadows[0], Slot) and shadows[0].placement is not None
        if is_split or isinstance(shadows[0], Mask):
            return _moved_masks(writer, equation, shadows, range(len(shadows)))
    return shadows


def _by_the_engine(
    writer: Writer, equation: Any, sort: Sort, shadows: Sequence[Shadow]
) -> Slot | None:
    """These cost nothing while all is defined, however large the array is."""
    name, operands, result = equation.primitive.name, equation.invars, equation.outvars[0].aval
    verb, whole, part = "slice", operands[0].aval.shape, result.shape
    followed = [index for index, shadow in enumerate(shadows) if shadow]
    source, update = 0, None
    if not whole and sort is not Sort.ELEMENTWISE:
        return None
    if name == "slice" and set(equation.params["strides"] or ()) <= {1}:
        starts = list(map(index_literal, equation.params["start_indices"]))
    elif name == "dynamic_slice":
        starts = operands[1:]
    elif name == "dynamic_update_slice":
        verb, part, starts, update = "update", operands[1].aval.shape, operands[2:], shadows[1]
    elif sort is Sort.ELEMENTWISE and [operands[x].aval.shape for x in followed] == [result.shape]:
        source, whole, part, starts = followed[0], [result.size], [result.size], [index_literal(0)]
    else:
        return None
    numbers = [
        writer.as_slot(shadow, operands[index].aval).number if shadow else NO_SLOT
        for index, shadow in ((source, shadows[source]), (1, update))
    ]
    slot = writer.new_slot()
    writer.command(verb, [slot.number, *numbers, *whole, *part], starts)
    return slot


def _moved_masks(
    writer: Writer, equation: Any, shadows: Sequence[Shadow], moved: Sequence[int]
) -> list[Shadow]:
    operands = [
        writer.as_mask(shadow, operand.aval) if index in moved else operand
        for index, (shadow, operand) in enumerate(zip(shadows, equation.invars, strict=True))
    ]
    params = dict(equation.params)
    if equation.primitive.name == "gather" and params["mode"] == lax.GatherScatterMode.FILL_OR_DROP:
        params["fill_value"] = 0
    if equation.primitive.name == "scatter":
        params.update(update_jaxpr=None, update_consts=())
    if equation.primitive.name.startswith("scatter-"):
        larger = jax.make_jaxpr(lax.max)(MASK.type(0), MASK.type(0))
        params.update(update_jaxpr=equations.opened(larger), update_consts=())
    if equation.primitive.name in ("psum", "psum_invariant", "pmin"):
        params.setdefault("axis_index_groups", None)
        equation = equation.replace(primitive=lax.pmax_p)
    masks = [core.Var(mask_type(result.aval)) for result in equation.outvars]
    writer.equations.append(equation.replace(invars=operands, outvars=masks, params=params))
    return list(map(Mask, masks))
