"""Makes the kernel IR of a whole GPU launch."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any

import jax
import numpy as np

from plsim import _core
from plsim._jax import ir_text, names
from plsim._jax.ffi_call import Kernel, mesh_size
from plsim._jax.gpu import (  # noqa: F401  (some only register their rules)
    inline,
    rules_async,
    rules_blackwell,
    rules_control,
    tensor_memory,
)
from plsim._jax.gpu.builder import Value
from plsim._jax.gpu.emitted import Emitted
from plsim._jax.gpu.importer import Geometry, Importer
from plsim._jax.gpu.layouts import LANES
from plsim._jax.gpu.refs import Ref
from plsim._jax.ir_text import Type
from plsim._jax.patching import PerThread
from plsim._jax.private import core, gpu_lowering
from plsim._jax.unmodelled import GPU_PRIMITIVES
from plsim.errors import Unsupported

# Of the plsim.* ops, as kIrVersion in sim/exec/program.h.
_IR_VERSION = 1

MODULE_LOWERING = PerThread(gpu_lowering, "lower_jaxpr_to_module")


class GpuFrontEnd:
    def __init__(self, chip: _core.Chip, ctx: Any, params: dict[str, Any]) -> None:
        self._chip = chip
        self._ctx = ctx
        self._params = params
        [self._jaxpr] = params.get("jaxprs", ())[:1] or [params["jaxpr"]]
        self._name = params["name"] or self._jaxpr.debug_info.func_name
        self._lowered: dict[str, Any] = {}
        if _is_for_triton(params):
            file, line = names.definition(self._jaxpr) or ("an unknown file", 0)
            raise Unsupported(
                f"`{self._name}` at {file}:{line} is a kernel for Pallas's Triton backend; "
                "plsim simulates Mosaic GPU only, since JAX deprecated that backend in 0.11 and "
                "has removed it"
            )

    def listening(self) -> AbstractContextManager[None]:
        """Keeps the jaxpr that JAX lowers, which already holds any pipeline, and its geometry."""

        def keep(lower: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
            self._lowered = inspect.signature(lower).bind(*args, **kwargs).arguments
            result = lower(*args, **kwargs)
            self._emitted = Emitted(result.module)
            return result

        return MODULE_LOWERING.through(keep)

    def kernel(self) -> Kernel:
        lowered = self._lowered
        geometry = Geometry(
            chip=self._chip,
            grid=tuple(lowered["grid"]),
            cluster=tuple(lowered["cluster"]),
            warpgroups=lowered["block"][0] // LANES,
            axis_names=lowered["axis_names"],
            mesh=lowered["jax_mesh"],
            params=lowered["params"],
        )
        aliases = list(dict(self._params["input_output_aliases"]).items())
        im = Importer(geometry, GPU_PRIMITIVES, self._emitted)
        im.op("builtin.module", [], [], [im.region([], lambda: self._function(im, aliases), None)])
        return Kernel(self._name, im.text(), aliases, np.bool_)

    def _function(self, im: Importer, aliases: list[tuple[int, int]]) -> list[Value]:
        jaxpr, geometry = self._lowered["jaxpr"], im.geometry
        inputs, outputs = (
            [Type(tuple(aval.shape), aval.dtype, "gmem") for aval in avals]
            for avals in (self._ctx.avals_in, self._ctx.avals_out)
        )
        if where := names.definition(self._jaxpr):
            im.location = f"{ir_text.quote(where[0])}:{where[1]}:0"

        def body(*arrays: Value) -> list[Value]:
            # An array that the kernel closes over as a value, not as a ref, is loaded first.
            pairs = zip(arrays, jaxpr.invars, strict=True)
            return im.call(
                jaxpr, [_argument(im, array, variable.aval) for array, variable in pairs]
            )

        known = names.parameter_names(self._jaxpr)[: len(inputs) + len(outputs)]
        region = im.region([*inputs, *outputs], body, "func.return", known)
        skips_barrier = getattr(geometry.params, "skip_device_barrier", False)
        own_entry = "custom" if im.uses_barrier_semaphore else "skipped"
        attributes = {
            "ir_version": _IR_VERSION,
            "name": self._name,
            "inputs": inputs,
            "outputs": outputs,
            "aliases": aliases,
            "devices": mesh_size(self._ctx) if im.communicates else 1,
            "entry": own_entry if skips_barrier else "barrier",
            "collective_id": getattr(geometry.params, "collective_id", None),
            "grid": geometry.grid,
            "cluster": geometry.cluster,
            "warpgroups": geometry.warpgroups,
            "smem_bytes": min(im.smem_bytes, self._chip.smem_bytes),
            "tmem_columns": tensor_memory.reserved_columns(im.tmem_peak) if im.tmem_peak else None,
            "collective_tmem": im.has_collective_tmem or None,
        }
        named = {f"plsim.{key}": value for key, value in attributes.items()}
        im.op("func.func", [], [], [region], sym_name="kernel", **named)
        return []


def _argument(im: Importer, array: Value, aval: Any) -> Ref | Value:
    if isinstance(aval, core.ShapedArray):
        return im.value("plsim.load", [array], Type(array.shape, array.dtype))
    return Ref(array)


def _is_for_triton(params: dict[str, Any]) -> bool:
    compiler_params = params["compiler_params"]
    if compiler_params is not None:
        return "triton" in type(compiler_params).__module__
    by_default = jax.config.values.get("jax_pallas_use_mosaic_gpu", True)
    return not by_default and "jaxprs" not in params
