"""The script with which the files beside it were made. Its kernels must stay as they are."""

import jax.numpy as jnp
import numpy as np
from jax.experimental import pallas as pl
from jax.experimental.pallas import tpu as pltpu


def sum_of_rows(rows, x, out, buffer, sem):
    for count in (0 * rows[0], rows[0]):
        copy = pltpu.make_async_copy(x.at[pl.ds(0, count)], buffer.at[pl.ds(0, count)], sem)
        copy.start()
        copy.wait()
    out[0:1] = buffer[0:1] + buffer[1:2]


x = np.arange(2 * 128, dtype=np.float32).reshape(2, 128)
pl.pallas_call(
    sum_of_rows,
    x,
    in_specs=[pl.BlockSpec(memory_space=pltpu.SMEM), pl.BlockSpec(memory_space=pl.ANY)],
    scratch_shapes=[pltpu.VMEM(x.shape, x.dtype), pltpu.SemaphoreType.DMA],
)(np.int32([2]), jnp.tanh(x / 100))
