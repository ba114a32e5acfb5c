"""A histogram on the SparseCore. It has a bug on purpose: see docs/lessons/.

plsim run --chip tpu-7x examples/lessons/subcores.py
"""

import jax
import jax.numpy as jnp
import numpy as np
from jax.experimental import pallas as pl
from jax.experimental.pallas import tpu as pltpu
from jax.experimental.pallas import tpu_sc as plsc


def histogram(ids_ref, out_ref, ids, counts, total):
    me = jax.lax.axis_index("subcore")
    pltpu.sync_copy(ids_ref.at[me], ids)
    counts[...] = jnp.zeros(16, jnp.int32)
    pl.when(me == 0)(lambda: pltpu.sync_copy(counts, total))
    plsc.addupdate_scatter(counts, [ids[...]], jnp.ones(16, jnp.int32))
    pltpu.sync_copy(counts, total.at[jnp.arange(16)], add=True)
    plsc.subcore_barrier()
    pl.when(me == 0)(lambda: pltpu.sync_copy(total, out_ref))


ids = np.arange(32, dtype=np.int32).reshape(2, 16) ** 2 % 16
row = pltpu.VMEM((16,), jnp.int32)
out = pl.kernel(
    histogram,
    out_type=jax.ShapeDtypeStruct((16,), jnp.int32),
    mesh=plsc.VectorSubcoreMesh(
        core_axis_name="core", subcore_axis_name="subcore", num_cores=1, num_subcores=2
    ),
    scratch_types=[row, row, pltpu.VMEM_SHARED((16,), jnp.int32)],
    compiler_params=pltpu.CompilerParams(needs_layout_passes=False),
)(ids)
assert (out == np.bincount(ids.ravel(), minlength=16)).all()
print("the counts are NumPy's")
