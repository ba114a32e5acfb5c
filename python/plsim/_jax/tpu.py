"""The TPU front end: the kernel IR is the module that JAX's Mosaic lowering makes."""

from __future__ import annotations

import zlib
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any

import jax.numpy as jnp
import numpy as np

from plsim._jax import debug_checks, ir_text, names
from plsim._jax.ffi_call import Kernel, mesh_size
from plsim._jax.patching import PerThread
from plsim._jax.private import core, ir, mosaic, pallas_core, sparse_core, tpu_dialect
from plsim._jax.unmodelled import TPU_OPS

CUSTOM_CALL = PerThread(mosaic, "lower_module_to_custom_call")


class TpuFrontEnd:
    def __init__(self, ctx: Any, params: dict[str, Any]) -> None:
        self._ctx = ctx
        self._params = params

    def listening(self) -> AbstractContextManager[None]:
        """Keeps the module that JAX is about to serialise, and the options that go with it."""

        def keep(lower: Callable[..., Any], ctx: Any, *operands: Any, **options: Any) -> Any:
            self._call_ctx, self._options = ctx, options
            return lower(ctx, *operands, **options)

        return CUSTOM_CALL.through(keep)

    def kernel(self) -> Kernel:
        module = self._options["module"]
        jaxprs = self._params.get("jaxprs") or [self._params["jaxpr"]]
        functions = {op.attributes["sym_name"].value: op for op in module.body}
        bodies = [op for op in functions.values() if "dimension_semantics" in op.attributes]
        function = next(filter(_is_for_tensor_core, bodies), bodies[0])
        op_names = _give_reasons(module)
        _annotate(function, **self._launch_attributes("tpu.memref_memory_space_is" in op_names))
        for body, jaxpr in zip(bodies, jaxprs, strict=True):
            _locate(body, jaxpr)
            _name_parameters(body, jaxpr)
            if not _is_for_tensor_core(body):
                self._describe_sparse_core(body)
        for index, block in enumerate(
            getattr(self._params.get("grid_mapping"), "block_mappings", ())
        ):
            if index_map := functions.get(f"transform_{index}"):
                _locate(index_map, block.index_map_jaxpr.jaxpr)
        text = module.operation.get_asm(print_generic_op_form=True, enable_debug_info=True)
        name, aliases = self._options["kernel_name"], self._options["input_output_aliases"]
        return Kernel(name, text, aliases, np.int32, dict(self._options.get("metadata") or {}))

    def _describe_sparse_core(self, body: Any) -> None:
        tiling = getattr(self._params["compiler_params"], "use_tc_tiling_on_sc", None)
        _annotate(
            body,
            tc_tiling=tiling is not False,
            push_streams=hasattr(sparse_core, "SparseCorePushStreamWarning"),
        )

    def _launch_attributes(self, asks_for_spaces: bool) -> dict[str, Any]:
        options = self._options
        communicates, has_barrier = tpu_dialect.private_has_communication(
            options["module"].operation
        )
        collective_id = options.get("collective_id")
        if collective_id is None:
            collective_id = -1 - zlib.crc32(repr(options.get("collective_id_tag")).encode())
        sides = zip(("input", "output"), (self._ctx.avals_in, self._ctx.avals_out), strict=True)
        spaces = [
            space.name.lower() if space else ""
            for side, avals in sides
            for space in options.get(f"{side}_memory_spaces") or [None] * len(avals)
        ]
        # A pipeline that the compiler emits has no dimension for the cores.
        pipelined = getattr(self._params["compiler_params"], "use_compiler_pipeline_emitter", False)
        scratch = options["internal_scratch_in_bytes"]
        return {
            **({"spaces": spaces} if asks_for_spaces or "vmem" in spaces else {}),
            **({} if scratch is None else {"internal_scratch": scratch}),
            "name": options["kernel_name"],
            "inputs": list(map(_array_type, self._ctx.avals_in, self._call_ctx.avals_in)),
            "outputs": list(map(_array_type, self._ctx.avals_out, self._call_ctx.avals_out)),
            "aliases": options["input_output_aliases"],
            "devices": mesh_size(self._ctx) if communicates else 1,
            "entry": "custom"
            if has_barrier
            else "skipped"
            if options["skip_device_barrier"]
            else "barrier",
            "collective_id": collective_id,
            "core_mesh": "meshes" in self._params and not pipelined,
            "vmem_limit": options["vmem_limit_bytes"] or 0,
            "check_semaphores": not options["disable_semaphore_checks"],
        }


def _array_type(aval: Any, physical: Any) -> ir_text.Type:
    is_semaphore = jnp.issubdtype(aval.dtype, pallas_core.semaphore_dtype)
    physical = core.physical_aval(getattr(physical, "inner_aval", physical))
    return ir_text.Type(physical.shape, aval.dtype if is_semaphore else physical.dtype, space="")


def _give_reasons(module: Any) -> set[str]:
    """The engine refuses an op that it does not know; this tells it why. Returns all ops' names."""
    seen = set()

    def visit(op: Any) -> Any:
        seen.add(op.name)
        if op.name.startswith("tpu.") and (reason := TPU_OPS.get(op.name.removeprefix("tpu."))):
            op.attributes["plsim.unsupported"] = ir.StringAttr.get(reason)
        if op.name == "cf.assert" and not debug_checks.are_asked_for():
            inverted = op.operands[0].owner
            for added in (op, inverted, inverted.operands[1].owner):
                added.attributes["plsim.unhashed"] = ir.UnitAttr.get()
        return ir.WalkResult.ADVANCE

    module.operation.walk(visit)
    return seen


def _locate(function: Any, jaxpr: Any) -> None:
    if where := names.definition(jaxpr):
        function.operation.location = ir.Location.file(*where, 0)


def _name_parameters(function: Any, jaxpr: Any) -> None:
    arguments = list(function.regions[0].blocks[0].arguments)
    for argument, name in zip(arguments[::-1], names.parameter_names(jaxpr)[::-1], strict=False):
        argument.set_location(ir.Location.name(name) if name else ir.Location.unknown())


def _annotate(function: Any, **attributes: Any) -> None:
    for name, value in attributes.items():
        function.attributes[f"plsim.{name}"] = ir.Attribute.parse(ir_text.attribute(value))


def _is_for_tensor_core(function: Any) -> bool:
    key = "tpu.core_type"
    return key not in function.attributes or "subcore" not in str(function.attributes[key])
