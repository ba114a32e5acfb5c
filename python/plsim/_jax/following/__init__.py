"""Follows arrays from launch to launch through a traced program, as docs/programs.md describes.

Just before a program is lowered, commands for the engine are put between its equations. They say
where each array goes; the engine knows what is in it, and decides what is a finding.
"""

from __future__ import annotations

from contextlib import ExitStack
from typing import Any

import jax.numpy as jnp
import numpy as np

from plsim._jax.ffi_call import LAUNCH_EFFECT
from plsim._jax.following.rewriting import rewritten
from plsim._jax.patching import set_attribute, set_item
from plsim._jax.private import hlo, lax_internal, mlir


def install(patches: ExitStack, is_tpu: bool) -> None:
    lower = mlir.lower_jaxpr_to_module

    def lower_followed(name: str, jaxpr: Any, **options: Any) -> Any:
        if LAUNCH_EFFECT in jaxpr.effects and tuple(options["platforms"]) == ("cpu",):
            jaxpr = rewritten(jaxpr, getattr(options["axis_context"], "num_devices", 1), is_tpu)
        return lower(name, jaxpr, **options)

    set_attribute(patches, mlir, "lower_jaxpr_to_module", lower_followed)
    _fill_empty_arrays(patches)


def _fill_empty_arrays(patches: ExitStack) -> None:
    """The CPU would give zeros, which would hide the bug where an array cannot be followed."""
    entry = mlir._lowerings[lax_internal.empty_p]

    def rule(ctx: Any, **params: Any) -> Any:
        [zeros], [aval] = entry.rule(ctx, **params), ctx.avals_out
        is_float = aval.dtype in (jnp.bfloat16, np.float16, np.float32, np.float64)
        if not is_float or ctx.module_context.lowering_parameters.for_export:
            return [zeros]
        return [hlo.add(zeros, mlir.full_like_aval(ctx, np.nan, aval))]

    set_item(patches, mlir._lowerings, lax_internal.empty_p, type(entry)(rule, entry.inline))
