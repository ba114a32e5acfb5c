"""Older JAX gives every op of a backward pass the line of the forward call, even in a kernel."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from typing import Any

from plsim._jax.patching import set_attribute
from plsim._jax.private import pallas_core, source_info_util


def keep(patches: contextlib.ExitStack) -> None:
    if hasattr(source_info_util, "extend_traceback"):
        return
    tracing, current = pallas_core.tracing_grid_env, source_info_util._source_info_context

    @contextlib.contextmanager
    def with_own_lines(*args: Any, **kwargs: Any) -> Iterator[None]:
        outer = current.context
        current.context = source_info_util.SourceInfo(None, outer.name_stack)
        try:
            with tracing(*args, **kwargs):
                yield
        finally:
            current.context = outer

    set_attribute(patches, pallas_core, "tracing_grid_env", with_own_lines)
