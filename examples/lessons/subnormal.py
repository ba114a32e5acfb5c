"""Rounds each row to 255 levels. It has a bug on purpose: see docs/lessons/.

plsim run --chip tpu-v6e examples/lessons/subnormal.py
"""

import jax.numpy as jnp
import numpy as np
from jax.experimental import pallas as pl

LEVELS = 127


def quantise(x_ref, out_ref):
    x = x_ref[...]
    largest = jnp.abs(x).max(axis=1, keepdims=True)
    largest += jnp.finfo(x.dtype).smallest_subnormal  # so that a row of zeros has a scale
    scale = largest / LEVELS
    out_ref[...] = jnp.round(x / scale) * scale


x = np.random.default_rng(0).uniform(-1, 1, (8, 128)).astype(np.float32)
x[6:] = 0  # the padding of a batch
out = np.asarray(pl.pallas_call(quantise, x)(x))
assert (np.abs(out - x) <= 1 / LEVELS).all()
print("every element is within a level of its input")
