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
_OF_ANY_REF = ("_", "r", "ref")


def keep(patches: ExitStack) -> None:
    process = partial_eval.DynamicJaxprTrace.process_primitive
    finish = partial_eval.JaxprStackFrame.to_jaxpr

    def processing(trace: Any, primitive: Any, tracers: Any, params: Any) -> Any:
        for tracer in tracers:
            is_traced = isinstance(tracer, partial_eval.DynamicJaxprTracer)
            if is_traced and isinstance(tracer.aval, state_types.AbstractRef):
                _name(tracer)
        return process(trace, primitive, tracers, params)

    def finishing(frame: Any, trace: Any, outputs: Any, info: Any, *args: Any) -> Any:
        names = getattr(frame.debug_info, "arg_names", None)
        if names and len(names) == len(getattr(info, "arg_names", None) or ()):
            info = info._replace(arg_names=names)
        return finish(frame, trace, outputs, info, *args)

    set_attribute(patches, partial_eval.DynamicJaxprTrace, "process_primitive", processing)
    set_attribute(patches, partial_eval.JaxprStackFrame, "to_jaxpr", finishing)


def _names_in(trace: Any) -> list[str]:
    traced = getattr(trace, "frame", None)
    return list(getattr(getattr(traced, "debug_info", None), "arg_names", None) or ())


def _name(tracer: Any) -> None:
    trace, names = tracer._trace, _names_in(tracer._trace)
    if len(names) != len(trace.frame.invars) or tracer.val not in trace.frame.invars:
        return
    old = names[trace.frame.invars.index(tracer.val)]
    if old.endswith(".window_ref"):
        trace, old = _allocation_of(trace, old)
        names = _names_in(trace)
    if _NAMELESS.match(old) and (new := _outermost_name(tracer)) and new not in names:
        names[names.index(old)] = new
        trace.frame.debug_info = trace.frame.debug_info._replace(arg_names=tuple(names))


def _allocation_of(trace: Any, carried: str) -> tuple[Any, str]:
    """A pipeline's loop carries its blocks, with the paths that they have in its `allocations`."""
    while trace is not None:
        if paths := [name for name in _names_in(trace) if name.startswith("allocations[")]:
            fitting = (x for x in paths if carried.endswith(x.removeprefix("allocations")))
            return trace, next(fitting, "")
        trace = getattr(trace, "parent_trace", None)
    return None, ""


def _outermost_name(tracer: Any) -> str | None:
    """A helper further in has one name for many refs."""
    found, frame = None, inspect.currentframe()
    while frame is not None:
        file = frame.f_code.co_filename
        if file == partial_eval.__file__ and frame.f_locals.get("trace") is tracer._trace:
            break
        if source_info_util.is_user_filename(file):
            for name, value in frame.f_locals.items():
                whole = value.ref if isinstance(value, state_types.TransformedRef) else value
                if whole is tracer and name not in _OF_ANY_REF:
                    found = name
                    break
        frame = frame.f_back
    return found
