"""Averages the tokens up to each query. It has a bug on purpose: see docs/lessons/.

plsim run --chip tpu-v6e examples/lessons/positions.py
"""

import jax
import jax.numpy as jnp
import numpy as np
from jax.experimental import pallas as pl
from jax.experimental.pallas import tpu as pltpu

QUERIES, KEYS = 16, 128
POSITION = jnp.int16  # half as many registers


def causal_mean(starts_ref, values_ref, out_ref):
    query = starts_ref[0].astype(POSITION) + jax.lax.broadcasted_iota(POSITION, (QUERIES, KEYS), 0)
    key = starts_ref[1].astype(POSITION) + jax.lax.broadcasted_iota(POSITION, (QUERIES, KEYS), 1)
    weights = jnp.where(key <= query, 1 / KEYS, 0)
    out_ref[...] = weights @ values_ref[...]


def attend(first_query, first_key):
    specs = [pl.BlockSpec(memory_space=pltpu.SMEM), pl.BlockSpec()]
    out = jax.ShapeDtypeStruct((QUERIES, 128), jnp.float32)
    starts, values = np.int32([first_query, first_key]), np.ones((KEYS, 128), np.float32)
    return np.asarray(pl.pallas_call(causal_mean, out, in_specs=specs)(starts, values))


assert (attend(1_000, 512) == 1).all()
assert (attend(37_500, 512) == 1).all()
print("a query sees the keys before it, near or far")
