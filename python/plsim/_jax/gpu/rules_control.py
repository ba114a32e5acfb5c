"""Rules for control flow, calls, indices and printing."""

from __future__ import annotations

import string
from collections.abc import Hashable, Sequence
from typing import Any

import jax

from plsim._jax import debug_checks, names
from plsim._jax.gpu import divergence, refs
from plsim._jax.gpu.builder import BOOL, I32, Region, Value
from plsim._jax.gpu.importer import Importer, rule
from plsim._jax.private import debugging, pallas_core, source_info_util


@rule(*divergence.CALLS)
def _call(im: Importer, *operands: Any, **params: Any) -> list[Any]:
    jaxpr = params["jaxpr"] if "jaxpr" in params else params["call_jaxpr"]
    # JAX caches the traces of its own functions, with the source lines of their first caller.
    where = names.definition(jaxpr.jaxpr)
    located = bool(where and source_info_util.is_user_filename(where[0]))
    return im.call(jaxpr, operands, located=located, is_inlined=True)


@rule("jaxpr_call")
def _pipeline_body(
    im: Importer, *operands: Any, jaxpr: Any, ref_treedefs: Sequence[Any], program_ids_treedef: Any
) -> list[Any]:
    *arguments, program_ids, _ = refs.unflatten(operands, *ref_treedefs, program_ids_treedef)
    blocks = [
        refs.Ref(refs.view(im, *argument), argument[0].implied)
        if isinstance(argument, tuple)
        else argument
        for argument in arguments
    ]
    outer = im.program_ids
    parallel_axes = iter(range(len(program_ids)))
    im.program_ids = [
        im.index("grid", next(parallel_axes)) if index is None else index for index in program_ids
    ]
    results = im.call(jaxpr, blocks)
    im.program_ids = outer
    return results


@rule("cond")
def _cond(
    im: Importer, index: Value, *operands: Any, branches: Sequence[Any], **_: Any
) -> list[Value]:
    results = im.results

    def from_branch(first: int) -> list[Any]:
        if first + 1 == len(branches):
            return im.call(branches[first], operands)
        is_later = im.value(
            "arith.cmpi", [index, im.constant(first, index.dtype)], BOOL, predicate=4
        )
        later = im.region([], lambda: from_branch(first + 1))
        return im.op(
            "scf.if",
            [is_later],
            results,
            [later, im.region([], lambda: im.call(branches[first], operands))],
        )

    return from_branch(0)


@rule("scan")
def _scan(im: Importer, *operands: Any, jaxpr: Any, length: int, **_: Any) -> list[Value]:
    # Mosaic GPU takes only scans without inputs and outputs, so the results are what is carried.
    results = im.results
    fixed = len(operands) - len(results)
    body = im.region(
        [I32, *results], lambda _, *carried: im.call(jaxpr, [*operands[:fixed], *carried])
    )
    bounds = [im.constant(bound) for bound in (0, length, 1)]
    return im.op("scf.for", [*bounds, *operands[fixed:]], results, [body])


@rule("while")
def _while(
    im: Importer,
    *operands: Any,
    cond_jaxpr: Any,
    body_jaxpr: Any,
    cond_nconsts: int,
    body_nconsts: int,
) -> list[Value]:
    results = im.results
    fixed = cond_nconsts + body_nconsts

    def condition(*carried: Value) -> list[Value]:
        return [*im.call(cond_jaxpr, [*operands[:cond_nconsts], *carried]), *carried]

    def body(*carried: Value) -> list[Value]:
        return im.call(body_jaxpr, [*operands[cond_nconsts:fixed], *carried])

    regions: list[Region] = [
        im.region(results, condition, "scf.condition"),
        im.region(results, body),
    ]
    return im.op("scf.while", operands[fixed:], results, regions)


@rule("core_map", "mpmd_map")
def _warps(im: Importer, *operands: Any, **params: Any) -> None:
    [mesh] = params.get("meshes") or [params["mesh"]]
    [jaxpr] = params.get("jaxprs") or [params["jaxpr"]]
    im.warp_axis = mesh.axis_name
    im.op("plsim.warps", [], [], [im.region([], lambda: im.call(jaxpr, operands))])
    im.warp_axis = None


@rule("axis_index")
def _axis_index(im: Importer, *, axis_name: Hashable) -> Value:
    return im.axis_index(axis_name)


@rule("program_id")
def _program_id(im: Importer, *, axis: int) -> Value:
    index = im.program_ids[axis] if im.program_ids else im.index("grid", axis)
    return index if isinstance(index, Value) else im.constant(index)


@rule("debug_print")
def _debug_print(
    im: Importer, *operands: Value, fmt: str, in_tree: Any, static_args: Any, **_: Any
) -> None:
    arguments, _keywords = debugging.merge_callback_args(in_tree, operands, static_args)
    remaining, pieces, values = iter(arguments), [""], []
    for text, field, _spec, _conversion in string.Formatter().parse(fmt):
        pieces[-1] += text
        if field is None:
            continue
        if isinstance(argument := next(remaining), Value):
            values.append(argument)
            pieces.append("")
        else:
            pieces[-1] += str(argument)
    # Mosaic GPU prints every integer with %llu.
    im.op("plsim.print", values, pieces=pieces, unsigned=[True] * len(values))


@rule("check")
def _check(im: Importer, *operands: Value, err_tree: Any, **_: Any) -> None:
    if not pallas_core.debug_checks_enabled():
        return
    error = err_tree.unflatten(operands)
    [failed], [tree], [payload] = (
        error._pred.values(),
        error._metadata.values(),
        error._payload.values(),
    )
    with im.unhashed(not debug_checks.are_asked_for()):
        holds = im.expand(jax.lax.bitwise_not, failed)
        im.op("cf.assert", [holds], msg=tree.unflatten(payload).fmt_string)


@rule("set_max_registers")
def _set_max_registers(im: Importer, *operands: Value, action: str, **params: Any) -> None:
    count = params["n"] if "n" in params else im.last_literal()
    with im.unhashed():
        im.op("plsim.set_max_registers", count=count, increases=action == "increase")


@rule("griddepcontrol_wait", "griddepcontrol_launch_dependents")
def _griddepcontrol(im: Importer) -> None:
    waits = im.primitive.endswith("wait")
    with im.unhashed():
        im.op("plsim.wait_for_launches" if waits else "plsim.launch_dependents")


# Cache hints and pauses change no value.
@rule("async_prefetch", "delay", "print_layout")
def _no_effect(im: Importer, *operands: Any, **_: Any) -> None:
    pass
