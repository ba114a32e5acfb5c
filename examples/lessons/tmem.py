"""Two products through one accumulator. It has a bug on purpose: see docs/lessons/.

plsim run --chip b200 examples/lessons/tmem.py
"""

import jax
import numpy as np
from jax.experimental.pallas import mosaic_gpu as plgpu


def two_products(a_ref, b_ref, out_ref, a, b, accumulator, landed, multiplied):
    plgpu.copy_gmem_to_smem(a_ref, a, landed)
    plgpu.copy_gmem_to_smem(b_ref, b, landed)
    plgpu.barrier_wait(landed)
    for i in range(2):
        plgpu.tcgen05_mma(accumulator, a, b.at[i], multiplied, accumulate=False)
        plgpu.barrier_wait(multiplied)
        out_ref[i] = plgpu.async_load_tmem(accumulator)


random = np.random.default_rng(0)
a, b = (random.integers(-3, 4, shape).astype(np.float16) for shape in [(128, 64), (2, 64, 64)])
swizzled = plgpu.TilingTransform((8, 64)), plgpu.SwizzleTransform(128)
out = plgpu.kernel(
    two_products,
    out_type=jax.ShapeDtypeStruct((2, 128, 64), np.float32),
    scratch_types=[
        *(plgpu.SMEM(x.shape, x.dtype, transforms=swizzled) for x in (a, b)),
        plgpu.TMEM((128, 64), np.float32),
        plgpu.Barrier(num_arrivals=2),
        plgpu.Barrier(orders_tensor_core=True),
    ],
)(a, b)
assert (out == a @ b).all()
print("the products are NumPy's")
