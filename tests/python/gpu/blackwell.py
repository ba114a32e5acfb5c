"""What the tests of Blackwell's features have in common."""

import jax.numpy as jnp
from jax.experimental.pallas import mosaic_gpu as plgpu
from kernel_helpers import simulated

PAIR = {"cluster": (2,), "cluster_names": ("pair",)}
TENSOR_BARRIER = plgpu.Barrier(orders_tensor_core=True)


def on_b200(function, *args):
    return simulated("b200", function, *args, schedules=4)


def operand(*shape, dtype):
    bits = (jnp.finfo(dtype) if jnp.issubdtype(dtype, jnp.floating) else jnp.iinfo(dtype)).bits
    transforms = plgpu.TilingTransform((8, 1024 // bits)), plgpu.SwizzleTransform(128)
    return plgpu.SMEM(shape, dtype, transforms=transforms)


def fetch_all(sources, targets, barrier):
    for source, target in zip(sources, targets, strict=True):
        plgpu.copy_gmem_to_smem(source, target, barrier)
        plgpu.barrier_wait(barrier)
