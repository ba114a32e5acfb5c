"""Names the refs that reach the user's code through `*args`, as that code names them."""

from __future__ import annotations

import inspect
import re
from contextlib import ExitStack
from typing import Any

from plsim._jax.patching import set_attribute
from plsim._jax.private import partial_eval, source_info_util, state_types

# Those of a wrapper, and of the buffers of JAX's pipelines.
_NAMELESS = re.compile(r"(\w*args|refs|scratch|allocations|.*flat_(in|out)_smem_refs\W*)\[")


class _Guess(str):
    """A name from a function that has `rank` of the refs. One that has more knows them better."""

    rank = 0


def keep(patches: ExitStack) -> None:
    process = partial_eval.DynamicJaxprTrace.process_primitive
    finish = partial_eval.JaxprStackFrame.to_jaxpr

    def processing(trace: Any, primitive: Any, tracers: Any, params: Any) -> Any:
        for tracer in filter(_is_ref, tracers):
            _name(tracer)
        return process(trace, primitive, tracers, params)

    def finishing(frame: Any, trace: Any, outputs: Any, info: Any, *args: Any) -> Any:
        names = getattr(frame.debug_info, "arg_names", None)
        if names and len(names) == len(getattr(info, "arg_names", None) or ()):
            info = info._replace(arg_names=tuple(map(str, names)))
        return finish(frame, trace, outputs, info, *args)

    set_attribute(patches, partial_eval.DynamicJaxprTrace, "process_primitive", processing)
    set_attribute(patches, partial_eval.JaxprStackFrame, "to_jaxpr", finishing)


def _names_in(trace: Any) -> list[str]:
    traced = getattr(trace, "frame", None)
    return list(getattr(getattr(traced, "debug_info", None), "arg_names", None) or ())


def _rename(trace: Any, names: list[str]) -> None:
    trace.frame.debug_info = trace.frame.debug_info._replace(arg_names=tuple(names))


def _name(tracer: Any) -> None:
    trace, names = tracer._trace, _names_in(tracer._trace)
    variables = trace.frame.invars
    if len(names) != len(variables) or tracer.val not in variables:
        return
    old = names[variables.index(tracer.val)]
    if old.endswith(".window_ref"):
        return _name_block(tracer, old)
    if not (isinstance(old, _Guess) or _NAMELESS.match(old)):
        return
    found = max(_names_by_function(trace), key=len, default={})
    # A helper, or a loop over the refs, has one name for many.
    if len(found) < min(2, len(variables)):
        return
    for index, name in enumerate(names):
        is_open = name.rank < len(found) if isinstance(name, _Guess) else _NAMELESS.match(name)
        if is_open and variables[index] in found:
            names[index] = guess = _Guess(found[variables[index]])
            guess.rank = len(found)
    _rename(trace, names)


def _name_block(tracer: Any, carried: str) -> None:
    trace, old = _allocation_of(tracer._trace, carried)
    names = _names_in(trace)
    found = (x[tracer.val] for x in _names_by_function(tracer._trace) if tracer.val in x)
    if old and (new := next(found, None)) and new not in names:
        names[names.index(old)] = new
        _rename(trace, names)


def _allocation_of(trace: Any, carried: str) -> tuple[Any, str]:
    """A pipeline's loop carries its blocks, with the paths that they have in its `allocations`."""
    while trace is not None:
        if paths := [name for name in _names_in(trace) if name.startswith("allocations[")]:
            fitting = (x for x in paths if carried.endswith(x.removeprefix("allocations")))
            return trace, next(fitting, "")
        trace = getattr(trace, "parent_trace", None)
    return None, ""


def _names_by_function(trace: Any) -> list[dict[Any, str]]:
    """Of the trace's refs, in each of the user's functions that is running, outermost first."""
    found: list[dict[Any, str]] = []
    frame = inspect.currentframe()
    while frame is not None:
        file = frame.f_code.co_filename
        if file == partial_eval.__file__ and frame.f_locals.get("trace") is trace:
            break
        if source_info_util.is_user_filename(file):
            found.insert(0, {})
            for name, value in frame.f_locals.items():
                whole = value.ref if isinstance(value, state_types.TransformedRef) else value
                if _is_ref(whole) and whole._trace is trace and name != "_":
                    found[0].setdefault(whole.val, name)
        frame = frame.f_back
    return found


def _is_ref(value: Any) -> bool:
    is_traced = isinstance(value, partial_eval.DynamicJaxprTracer)
    return is_traced and isinstance(value.aval, state_types.AbstractRef)
