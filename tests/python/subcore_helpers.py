"""Meshes and launches for kernels on the SparseCore."""

import jax
import numpy as np
from jax import lax
from jax.experimental import pallas as pl
from jax.experimental.pallas import tpu as pltpu
from jax.experimental.pallas import tpu_sc as plsc

LANES = 16  # of tpu-7x
REGISTERS = pltpu.CompilerParams(needs_layout_passes=False, use_tc_tiling_on_sc=False)
HAS_PUSH_STREAMS = jax.__version_info__ >= (0, 12, 2)


def ramp(*shape, dtype=np.int32):
    return np.arange(np.prod(shape)).astype(dtype).reshape(shape)


def vmem(array):
    return pltpu.VMEM(array.shape, array.dtype)


def vector_mesh(cores=1, subcores=1):
    return plsc.VectorSubcoreMesh(
        core_axis_name="core", subcore_axis_name="subcore", num_cores=cores, num_subcores=subcores
    )


def scalar_mesh(cores=1):
    return plsc.ScalarSubcoreMesh(axis_name="core", num_cores=cores)


def subcore():
    return lax.axis_index("subcore")


def on_subcores(kernel, like, *scratch, mesh=vector_mesh, params=REGISTERS):
    """`mesh` is a function, since JAX makes a mesh only where it sees a SparseCore."""
    out = jax.tree.map(lambda array: jax.ShapeDtypeStruct(array.shape, array.dtype), like)
    return lambda *args: pl.kernel(
        kernel, out_type=out, mesh=mesh(), scratch_types=scratch, compiler_params=params
    )(*args)


def in_vmem(body, like, params=REGISTERS):
    """One subcore runs `body` on copies of the inputs and the output in its VMEM."""

    def call(*args):
        def kernel(*refs):
            *inputs, out = refs[: len(args) + 1]
            *copies, result = refs[len(args) + 1 :]
            pltpu.sync_copy(inputs, copies)
            body(*copies, result)
            pltpu.sync_copy(result, out)

        return on_subcores(kernel, like, *map(vmem, (*args, like)), params=params)(*args)

    return call
