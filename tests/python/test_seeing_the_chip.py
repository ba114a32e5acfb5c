"""The code around a kernel sees the chip by every usual route, and the CPU again afterwards."""

import jax
import jax.extend
import jax.numpy as jnp
import numpy as np
import pytest
from jax import default_backend, devices, lax
from jax._src import test_util as jtu
from jax.experimental import mesh_utils
from jax.experimental import pallas as pl
from jax.experimental.pallas import mosaic_gpu as plgpu
from kernel_helpers import assert_same_bits, like, ramp

import plsim
from plsim._jax.topology import slice_shape

X = ramp(8, 128)


def platforms():
    """Two of these were imported before any block."""
    backend = jax.extend.backend.get_backend()
    return {
        backend.platform,
        default_backend(),
        devices()[0].client.platform,
        jtu.device_under_test(),
    }


@pytest.mark.parametrize(("chip", "names"), [("tpu-7x", ["tpu"]), ("h100", ["gpu", "cuda"])])
def test_the_platform(chip, names):
    with plsim.simulate(chip):
        assert platforms() == {names[0]}
        for name in names:
            assert jtu.test_device_matches([name])
            assert devices(name) == jax.local_devices(backend=name) == jax.devices()
        assert not jtu.test_device_matches(["cpu", "rocm"])
    assert platforms() == {"cpu"}
    with pytest.raises(RuntimeError, match="Unknown backend"):
        devices(names[0])


def test_the_generation():
    with plsim.simulate("tpu-v6e"):
        assert jtu.is_device_tpu(6, "e")
        assert [jtu.is_device_tpu_at_least(version) for version in (6, 7)] == [True, False]
        assert not jtu.is_device_cuda()
    with plsim.simulate("h100"):
        assert jtu.is_cuda_compute_capability_equal("9.0")
        assert not jtu.is_cuda_compute_capability_at_least("10.0")
        assert jtu.is_cuda_version_at_least(12, 9)
    assert not jtu.is_cuda_version_at_least(12, 9)


def double(x, out):
    out[...] = 2 * x[...]


def by_platform(x):
    return lax.platform_dependent(
        x,
        cpu=jnp.negative,
        tpu=pl.pallas_call(double, like(X)),
        cuda=lambda x: plgpu.kernel(double, out_type=like(X))(x) + 1,
    )


@pytest.mark.parametrize("transform", [lambda f: f, jax.jit], ids=["eager", "jit"])
@pytest.mark.parametrize(("chip", "expected"), [("tpu-v5e", 2 * X), ("h100", 2 * X + 1)])
def test_platform_dependent_takes_the_chips_branch(chip, expected, transform):
    with plsim.simulate(chip) as sim:
        assert_same_bits(transform(by_platform)(X), expected)
    assert len(sim.launches) == 1


def test_platform_dependent_takes_the_default_and_not_the_cpus_or_another_chips():
    def choose(x):
        kernel = pl.pallas_call(double, like(X))
        return lax.platform_dependent(x, cpu=jnp.negative, tpu=kernel, default=lambda x: 3 * x)

    with plsim.simulate("h100") as sim:
        assert_same_bits(jax.jit(choose)(X), 3 * X)
        assert_same_bits(jax.jit(jax.vmap(choose))(X[None])[0], 3 * X)
    assert not sim.launches
    assert_same_bits(choose(X), -X)


def test_platform_dependent_in_a_kernel_and_under_grad():
    def kernel(x, out):
        out[...] = lax.platform_dependent(x[...], mosaic=lambda x: 5 * x, default=jnp.negative)

    def scale(x):
        return lax.platform_dependent(x, tpu=lambda x: 7 * x, default=jnp.negative)

    with plsim.simulate("tpu-v5e"):
        assert_same_bits(pl.pallas_call(kernel, like(X))(X), 5 * X)
        assert jax.jit(jax.grad(scale))(1.0) == 7


def test_jaxs_own_functions_still_run_on_the_cpu():
    matrix = np.float32([[2, 1], [1, 3]])
    with plsim.simulate("h100"):
        np.testing.assert_allclose(jnp.linalg.inv(matrix), np.linalg.inv(matrix), rtol=1e-6)
        np.testing.assert_array_equal(np.from_dlpack(jnp.cumsum(matrix)), [2, 3, 4, 7])


@pytest.mark.parametrize(
    ("chips", "rank", "shape"),
    [
        (1, 2, [1, 1, 1]),
        (8, 2, [2, 4, 1]),
        (256, 2, [16, 16, 1]),
        (4, 3, [2, 2, 1]),
        (16, 3, [2, 2, 4]),
        (32, 3, [2, 4, 4]),
        (7, 3, [7, 1, 1]),
    ],
)
def test_the_shape_of_a_slice(chips, rank, shape):
    assert slice_shape(chips, rank) == shape


@pytest.mark.parametrize(
    ("chip", "last", "ring"),
    [
        ("tpu-v6e", ([1, 3, 0], 0), [0, 1, 2, 3, 7, 6, 5, 4]),
        ("tpu-7x", ([1, 1, 0], 1), [0, 1, 2, 3, 6, 7, 4, 5]),
    ],
)
def test_jax_arranges_a_mesh_by_the_coordinates(chip, last, ring):
    with plsim.simulate(chip):
        assert (devices()[-1].coords, devices()[-1].core_on_chip) == last
        assert jax.make_mesh((8,), ("x",)).device_ids.tolist() == ring
    assert not hasattr(devices()[0], "coords")


@pytest.mark.parametrize("chip", ["tpu-v4", "tpu-v5e", "tpu-v5p", "tpu-v6e", "tpu-7x", "h100"])
def test_the_mesh_helpers_take_any_shape(chip):
    with plsim.simulate(chip):
        for shape in [(1,), (2,), (3,), (2, 2), (3, 2), (4, 2), (2, 2, 2)]:
            mesh = jax.make_mesh(shape, tuple("xyz"[: len(shape)]))
            assert sorted(mesh.device_ids.flat) == list(range(np.prod(shape)))
        assert mesh_utils.create_hybrid_device_mesh((2, 4), (1, 1)).shape == (2, 4)
