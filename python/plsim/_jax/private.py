"""JAX's private modules, under the same names in every version that plsim supports.

tests/python/test_jax_internals.py checks each attribute that plsim uses of them.
"""

from __future__ import annotations

import importlib
from typing import Any

import jax


def _module(*names: str) -> Any:
    """The first of these that the installed JAX has."""
    for name in names:
        try:
            return importlib.import_module(name)
        except ModuleNotFoundError as error:
            if not f"{name}.".startswith(f"{error.name}."):  # but something that it imports
                raise
    raise ImportError(f"plsim needs {names[0]}, which JAX {jax.__version__} does not have")


api_util = _module("jax._src.api_util")
callback = _module("jax._src.callback")
config = _module("jax._src.config")
compiler = _module("jax._src.compiler")
conditionals = _module("jax._src.lax.control_flow.conditionals")
core = _module("jax._src.core")
discharge = _module("jax._src.state.discharge")
dispatch = _module("jax._src.dispatch")
dtypes = _module("jax._src.dtypes")
effects = _module("jax._src.effects")
lax_internal = _module("jax._src.lax.lax")
lib = _module("jax._src.lib")
mesh_lib = _module("jax._src.mesh")
mesh_utils = _module("jax._src.mesh_utils")
mlir = _module("jax._src.interpreters.mlir")
partial_eval = _module("jax._src.interpreters.partial_eval")
pxla = _module("jax._src.interpreters.pxla")
shard_map = _module("jax._src.shard_map")
sharding_impls = _module("jax._src.sharding_impls")
source_info_util = _module("jax._src.source_info_util")
debugging = _module("jax._src.debugging")
state_types = _module("jax._src.state.types")
xla_bridge = _module("jax._src.xla_bridge")
xla_client = lib.xla_client

ir = _module("jaxlib.mlir.ir")
func = _module("jaxlib.mlir.dialects.func")
hlo = _module("jaxlib.mlir.dialects.stablehlo")

pallas_call = _module("jax._src.pallas.pallas_call")
pallas_core = _module("jax._src.pallas.core")
pallas_helpers = _module("jax._src.pallas.helpers")
pallas_primitives = _module("jax._src.pallas.primitives")
pallas_utils = _module("jax._src.pallas.utils")
mpmd = _module("jax._src.pallas.mpmd")

mosaic = _module("jax.experimental.mosaic")
sparse_core = _module("jax._src.pallas.mosaic.sc_core")
tpu_core = _module("jax._src.pallas.mosaic.core")
tpu_dialect = _module("jax.experimental.mosaic.dialects").tpu
tpu_info = _module("jax._src.tpu_info", "jax._src.pallas.mosaic.tpu_info")
tpu_lowering = _module("jax._src.pallas.mosaic.lowering")

mgpu = _module("jax.experimental.mosaic.gpu")
gpu_core = _module("jax._src.pallas.mosaic_gpu.core")
gpu_interpreter = _module("jax._src.pallas.mosaic_gpu.interpret.interpret_pallas_call")
gpu_interpreter_params = _module("jax._src.pallas.mosaic_gpu.interpret.params")
gpu_lowering = _module("jax._src.pallas.mosaic_gpu.lowering")
# Importing it registers the lowering rules of Mosaic GPU's own primitives.
_module("jax.experimental.pallas.mosaic_gpu")
