"""Keeps the names of a kernel's parameters where JAX would lose them, for messages."""

from __future__ import annotations

import functools
import inspect
import linecache
import re
from collections.abc import Callable
from contextlib import ExitStack
from typing import Any

from plsim._jax.patching import PerThread, set_attribute, set_item
from plsim._jax.private import ir, mlir, pallas_helpers, pallas_primitives, tpu_core, tpu_lowering

_CALLS = ("jit", "custom_jvp_call", "custom_vjp_call", "closed_call", "checkpoint", "remat2")
_LOCATING = PerThread(mlir, "source_info_to_location")


def parameter_names(jaxpr: Any) -> list[str]:
    """One for each input of `jaxpr`; empty where JAX does not know it."""
    names = jaxpr.debug_info.arg_names or ()
    count = len(jaxpr.invars)
    return [name or "" for name in names] if len(names) == count else [""] * count


def definition(jaxpr: Any) -> tuple[str, int] | None:
    """The file and line of the function that `jaxpr` was traced from."""
    info = jaxpr.debug_info
    return (info.func_filename, info.func_lineno) if info.func_lineno else None


def assigned_name(frame: Any) -> str | None:
    """The variable in `name = call(...)`, where `frame` stands at that call."""
    line = linecache.getline(frame.file_name, frame.start_line).encode()  # columns count bytes
    match = re.fullmatch(r"\s*(\w+)\s*=\s*", line[: frame.start_column].decode(errors="replace"))
    return match[1] if match else None


def keep(patches: ExitStack) -> None:
    _LOCATING.install(patches)
    set_attribute(patches, pallas_helpers, "kernel", _naming_gpu_bodies(pallas_helpers.kernel))
    emit = _without_lines(tpu_lowering._emit_pallas_lowering_rule_as_fun)
    set_attribute(patches, tpu_lowering, "_emit_pallas_lowering_rule_as_fun", emit)
    scope = pallas_primitives.run_scoped_p
    for core_type in tpu_core.CoreType:
        rules = tpu_lowering.lowering_rules[core_type]
        set_item(patches, rules, scope, _naming_allocations(rules[scope]))
        for call in [each for each in rules if each.name in _CALLS]:
            set_item(patches, rules, call, _with_call_site(rules[call]))
        for body in [each for each in rules if each.name == "pipeline_body"]:
            set_item(patches, rules, body, _naming_blocks(rules[body]))


def _with_call_site(rule: Callable[..., Any]) -> Callable[..., Any]:
    """JAX may give no line to the ops of a function of its own, such as jnp.where or softmax."""

    def wrapper(*args: Any, **params: Any) -> Any:
        caller = ir.Location.current

        def called(locate: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
            return ir.Location.callsite(locate(*args, **kwargs), [caller])

        with _LOCATING.through(called):
            return rule(*args, **params)

    return wrapper


def _without_lines(emit: Callable[..., Any]) -> Callable[..., Any]:
    """JAX lowers equal equations once. Older JAX then gives all of them the first one's line."""

    def forget(op: Any) -> Any:
        op.location = ir.Location.unknown()
        return ir.WalkResult.ADVANCE

    def wrapper(*args: Any, **params: Any) -> Any:
        function = emit(*args, **params)
        if "jaxpr" not in params:  # whose equations have lines of their own
            function.operation.walk(forget)
        return function

    return wrapper


def _naming_gpu_bodies(kernel: Callable[..., Any]) -> Callable[..., Any]:
    """plgpu.kernel wraps the user's function in one that takes `*refs`."""

    @functools.wraps(kernel)
    def wrapper(*args: Any, **kwargs: Any) -> Any:
        outer = args[0] if args else None
        if inspect.isfunction(outer) and outer.__qualname__.endswith(
            "wrapper.<locals>.kernel_body"
        ):
            body = inspect.getclosurevars(outer).nonlocals["body"]
            # The wrapper passes no scratch, so every parameter becomes optional.
            optional = [
                each
                if each.kind in (each.VAR_POSITIONAL, each.VAR_KEYWORD)
                else each.replace(default=None)
                for each in inspect.signature(body).parameters.values()
            ]
            while isinstance(body, functools.partial):
                body = body.func
            vars(outer).update(__signature__=inspect.Signature(optional), __wrapped__=body)
            if kwargs.get("name") == "anonymous":  # as JAX calls a partial function
                kwargs["name"] = getattr(body, "__name__", "anonymous")
        return kernel(*args, **kwargs)

    return wrapper


def _naming_allocations(rule: Callable[..., Any]) -> Callable[..., Any]:
    def wrapper(ctx: Any, *args: Any, jaxpr: Any, **params: Any) -> Any:
        results = rule(ctx, *args, jaxpr=jaxpr, **params)
        siblings = ir.InsertionPoint.current.block.operations
        scope = siblings[len(siblings) - 1]
        allocations = (
            op
            for op in scope.regions[0].blocks[0]
            if op.operation.name in ("memref.alloca", "tpu.alloca_union", "tpu.sem_alloc")
        )
        for name, op in zip(parameter_names(jaxpr), allocations, strict=False):
            if name and "plsim.name" not in op.attributes:
                op.attributes["plsim.name"] = ir.StringAttr.get(name)
        return results

    return wrapper


def _naming_blocks(rule: Callable[..., Any]) -> Callable[..., Any]:
    """Newer JAX traces the body of an emit_pipeline before it allocates the blocks."""

    def wrapper(ctx: Any, *args: Any, jaxpr: Any, in_tree: Any, **params: Any) -> Any:
        blocks = in_tree.unflatten(args)[-1]
        for block, name in zip(blocks[::-1], parameter_names(jaxpr)[::-1], strict=False):
            maker = getattr(getattr(block, "ref", block), "owner", None)
            is_allocation = (
                getattr(getattr(maker, "operation", None), "name", "") == "memref.alloca"
            )
            if maker is not None and is_allocation and name.isidentifier():
                maker.attributes["plsim.name"] = ir.StringAttr.get(name)
        return rule(ctx, *args, jaxpr=jaxpr, in_tree=in_tree, **params)

    return wrapper
