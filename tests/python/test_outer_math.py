"""Outside kernels, products and elementary functions have the bits that they have inside."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from jax.experimental import pallas as pl
from jax.experimental.pallas import mosaic_gpu as plgpu
from kernel_helpers import assert_same_bits, like, normal, sharded, small_integers

import plsim


def in_tpu_kernel(function, *arrays):
    def kernel(*refs):
        refs[-1][...] = function(*(ref[...] for ref in refs[:-1]))

    return pl.pallas_call(kernel, jax.eval_shape(function, *arrays))(*arrays)


def dot(a, b, **options):
    return jnp.dot(a, b, preferred_element_type=jnp.float32, **options)


def wgmma(a, b):
    layout = (plgpu.TilingTransform((8, 64)), plgpu.SwizzleTransform(128))

    def kernel(a_ref, b_ref, out, a_smem, b_smem, acc, landed):
        plgpu.copy_gmem_to_smem(a_ref, a_smem, landed)
        plgpu.copy_gmem_to_smem(b_ref, b_smem, landed)
        plgpu.barrier_wait(landed)
        plgpu.wgmma(acc, a_smem, b_smem)
        out[...] = acc[...]

    scratch = [plgpu.SMEM(x.shape, x.dtype, transforms=layout) for x in (a, b)]
    scratch += [plgpu.ACC((64, 64), jnp.float32), plgpu.Barrier(num_arrivals=2)]
    out = jax.ShapeDtypeStruct((64, 64), jnp.float32)
    return plgpu.kernel(kernel, out_type=out, scratch_types=scratch)(a, b)


@pytest.mark.parametrize("chip", ["tpu-v5e", "tpu-v6e"])
@pytest.mark.parametrize(
    ("dtype", "precision"),
    [(jnp.float32, None), (jnp.float32, "highest"), (jnp.bfloat16, None), (jnp.float8_e5m2, None)],
)
def test_a_tpus_product_of_several_tiles(chip, dtype, precision):
    a, b = normal(0, 264, 1160, dtype=dtype), normal(1, 1160, 520, dtype=dtype)

    def product(a, b):
        return dot(a, b, precision=precision)

    with plsim.simulate(chip):
        assert_same_bits(product(a, b), in_tpu_kernel(product, a, b))


@pytest.mark.parametrize("dtype", [jnp.bfloat16, jnp.float16])
def test_a_gpus_product(dtype):
    a, b = normal(0, 64, 256, dtype=dtype), normal(1, 256, 64, dtype=dtype)
    with plsim.simulate("h100"):
        inside = wgmma(a, b)
        assert_same_bits(dot(a, b), inside)
        assert_same_bits(jnp.dot(a, b), inside.astype(dtype))
    assert dot(a, b).tobytes() != inside.tobytes()


@pytest.mark.parametrize(
    ("chip", "lost"), [("tpu-v5e", 2**-10), ("h100", 2**-12), ("b200", 2**-12)]
)
def test_float32_factors_are_rounded_unless_the_precision_or_the_setting_says_no(chip, lost):
    x, identity = np.full((8, 8), 1 + lost, np.float32), np.eye(8, dtype=np.float32)

    @jax.jit
    def are_rounded(x):
        both = [jnp.dot(x, identity, precision=precision) for precision in (None, "highest")]
        return [product[0, 0] == 1 for product in (*both, jnp.dot(x[:1], identity))]

    with plsim.simulate(chip):
        assert are_rounded(x) == [True, False, False]
        with plsim.simulate(chip, outer_math=" CPU"):
            assert are_rounded(x) == [False, False, False]
    assert are_rounded(x) == [False, False, False]


@pytest.mark.parametrize("algorithm", ["TF32_TF32_F32", "TF32_TF32_F32_X3", "BF16_BF16_F32_X9"])
def test_a_gpus_algorithms_that_the_cpu_refuses(algorithm):
    a, b = small_integers(0, 8, 16), small_integers(1, 16, 8)
    with plsim.simulate("h100"):
        np.testing.assert_array_equal(jnp.dot(a, b, precision=algorithm), a @ b)


@pytest.mark.parametrize("chip", ["tpu-v6e", "h100"])
@pytest.mark.parametrize(
    ("subscripts", "shapes"),
    [
        ("bqhd,bkhd->bhqk", [(2, 5, 3, 7), (2, 4, 3, 7)]),
        ("abc,cbd->da", [(3, 4, 5), (5, 4, 2)]),
        ("ab,cd->abcd", [(2, 3), (4, 5)]),
        ("ab,bc->ac", [(3, 0), (0, 2)]),
        ("ab,bc->ac", [(0, 3), (3, 2)]),
    ],
)
def test_any_dimensions(chip, subscripts, shapes):
    a, b = (small_integers(seed, *shape) for seed, shape in enumerate(shapes))
    with plsim.simulate(chip):
        np.testing.assert_array_equal(jnp.einsum(subscripts, a, b), np.einsum(subscripts, a, b))


def test_under_vmap_and_grad():
    a, b, weights = normal(0, 2, 8, 256), normal(1, 256, 128), normal(2, 8, 128)
    with plsim.simulate("tpu-v5e"):
        assert_same_bits(jax.vmap(dot, (0, None))(a, b)[1], in_tpu_kernel(dot, a[1], b))
        gradient = jax.grad(lambda a: (dot(a, b) * weights).sum())(a[0])
        assert_same_bits(gradient, in_tpu_kernel(dot, weights, b.T))


@pytest.mark.parametrize("chip", ["tpu-v5e", "h100"])
def test_a_ragged_product_and_its_gradients_are_those_of_each_group(chip):
    a, b, weights = normal(0, 700, 40), normal(1, 4, 40, 24), normal(2, 700, 24)
    sizes = np.int32([3, 0, 290, 400])
    rows = np.arange(700)[:, None]
    masks = [
        (end - size <= rows) & (rows < end) for size, end in zip(sizes, sizes.cumsum(), strict=True)
    ]
    with plsim.simulate(chip):
        out, backward = jax.vjp(lambda a, b: lax.ragged_dot(a, b, sizes), a, b)
        to_a, to_b = backward(weights)
        for group, mask in enumerate(masks):
            np.testing.assert_array_equal(out * mask, dot(a, b[group]) * mask)
            np.testing.assert_array_equal(to_a * mask, dot(weights, b[group].T) * mask)
            np.testing.assert_array_equal(to_b[group], dot((a * mask).T, weights * mask))
    assert not out[sizes.sum() :].any()


def test_a_ragged_product_under_vmap():
    a, b = small_integers(0, 2, 6, 4), small_integers(1, 2, 3, 4, 5)
    sizes = np.int32([[1, 2, 3], [4, 0, 1]])
    expected = jax.vmap(lax.ragged_dot)(a, b, sizes)
    with plsim.simulate("tpu-v5e"):
        np.testing.assert_array_equal(jax.vmap(lax.ragged_dot)(a, b, sizes), expected)


@pytest.mark.parametrize("kind", [jax.sharding.AxisType.Auto, jax.sharding.AxisType.Explicit])
def test_sharded_arrays_give_the_same_bits_and_each_device_does_its_part(kind):
    a, b = normal(0, 16, 256), normal(1, 256, 64)

    @jax.jit
    def layer(a, b):
        return jnp.tanh(a @ b / 3)

    with plsim.simulate("tpu-v5e"):
        mesh = jax.make_mesh((2, 4), ("x", "y"), (kind, kind))
        split = [
            jax.device_put(array, jax.NamedSharding(mesh, spec))
            for array, spec in [(a, jax.P("x")), (b, jax.P(None, "y"))]
        ]
        assert_same_bits(layer(*split), layer(a, b))
        calls = [
            x
            for x in layer.lower(*split).compile().as_text().splitlines()
            if "plsim_" in x and "custom-call(" in x
        ]
        assert [("8,16]" in call.partition("custom-call")[0]) for call in calls] == [True] * 3
        assert_same_bits(sharded(2, lambda a: layer(a, b))(a), layer(a, b))


def test_a_contraction_that_is_sharded_is_summed_in_one_order():
    a, b = normal(0, 8, 512), normal(1, 512, 8)
    with plsim.simulate("tpu-v5e"):
        mesh = jax.sharding.Mesh(np.array(jax.devices()[:4]), ("x",))
        split = jax.device_put(b, jax.NamedSharding(mesh, jax.P("x")))
        assert_same_bits(jnp.dot(a, split), jnp.dot(a, b))


FUNCTIONS = {
    "exp": jnp.exp,
    "exp2": jnp.exp2,
    "log": jnp.log,
    "log1p": jnp.log1p,
    "tanh": jnp.tanh,
    "logistic": lax.logistic,
    "rsqrt": lax.rsqrt,
    "sin": jnp.sin,
    "pow": lambda x: x**1.7,
    "div": lambda x: x / 448,
}


@pytest.mark.parametrize("name", FUNCTIONS)
def test_elementary_functions(name):
    x, function = jnp.abs(3 * normal(0, 264, 128)), FUNCTIONS[name]
    with plsim.simulate("tpu-v5e"):
        assert_same_bits(function(x), in_tpu_kernel(function, x))


def test_a_gpus_elementary_function():
    def kernel(x, out):
        out[...] = jnp.tanh(x[...])

    x = normal(0, 1024)
    with plsim.simulate("h100"):
        assert_same_bits(jnp.tanh(x), plgpu.kernel(kernel, out_type=like(x))(x))


def test_what_is_exported_or_outlives_the_block_still_runs():
    x = small_integers(0, 8, 8)
    with plsim.simulate("tpu-v5e"):
        compiled = jax.jit(dot).lower(x, x).compile()
        exported = jax.export.export(jax.jit(dot))(x, x)
    np.testing.assert_array_equal(compiled(x, x), x @ x)
    np.testing.assert_array_equal(exported.call(x, x), x @ x)


def test_a_bad_setting_is_named():
    with pytest.raises(ValueError, match="outer_math must be"):
        plsim.simulate("h100", outer_math=False)


def test_sharding_inside_a_loop_a_partial_shard_map_and_a_ragged_product():
    a, b, sizes = normal(0, 16, 64), normal(1, 64, 64), np.int32([5, 11])

    def layers(a, b):
        a = lax.fori_loop(0, 2, lambda _, a: jnp.tanh(a @ b), a)
        return lax.ragged_dot(a, jnp.stack([b, -b]), sizes)[:, :62] / 3

    with plsim.simulate("tpu-v5e"):
        mesh = jax.sharding.Mesh(np.reshape(jax.devices(), (2, 4)), ("x", "y"))
        split = jax.device_put(b, jax.NamedSharding(mesh, jax.P(None, "y")))
        assert_same_bits(jax.jit(layers)(a, split), jax.jit(layers)(a, b))
        specs = {"in_specs": (jax.P("x"), jax.P()), "out_specs": jax.P("x"), "axis_names": {"x"}}
        partly = jax.shard_map(lambda a, b: jnp.exp(a @ b), mesh=mesh, **specs)
        assert_same_bits(jax.jit(partly)(a, split), jnp.exp(jnp.dot(a, b)))


@pytest.mark.parametrize(
    "function",
    [
        lambda x: lax.cumlogsumexp(x, 1),
        lambda x: x.at[jnp.array([1, 2])].apply(jnp.exp),
        lambda x: lax.reduce(x, -np.inf, jnp.logaddexp, [1]),
        lambda x: lax.reduce_window(x, -np.inf, jnp.logaddexp, (1, 4), (1, 1), "VALID"),
        lambda x: jax.random.normal(jax.random.key(0), (9999,)),
    ],
)
def test_reducers_and_samples_keep_the_cpus_bits_beside_functions_that_do_not(function):
    def both(x):
        return jnp.exp(x[0, 0]), jnp.logaddexp(x[0, 0], x[0, 1]), function(x), jnp.exp(x)

    x = jnp.asarray(np.random.default_rng(0).normal(size=(8, 128)), jnp.float32)
    with plsim.simulate("v6e"):
        *_, result, exponentials = jax.jit(both)(x)
        assert_same_bits(exponentials, in_tpu_kernel(jnp.exp, x))
    assert_same_bits(result, jax.jit(function)(x))


def test_a_program_is_lowered_for_more_devices_than_there_are():
    sharding = jax.NamedSharding(jax.sharding.AbstractMesh((64,), ("x",)), jax.P("x"))
    traced = jax.jit(jnp.exp).trace(jax.ShapeDtypeStruct((64,), np.float32, sharding=sharding))
    with plsim.simulate("v6e"):
        assert "plsim_function" in traced.lower(lowering_platforms=("cpu",)).as_text()
