"""The `simulate` block: what it changes in JAX, and how it ends."""

import concurrent.futures
import functools
import pickle

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from jax.experimental import pallas as pl
from jax.experimental.pallas import tpu as pltpu
from kernel_helpers import assert_same_bits, like, ramp, sharded, simulated

import plsim
from plsim import version

X = ramp(8, 128)


def double(x, **options):
    def kernel(x, out):
        out[...] = 2 * x[...]

    return pl.pallas_call(kernel, like(x), **options)(x)


def stuck():
    def kernel(out, semaphore):
        pl.semaphore_wait(semaphore)

    return pl.pallas_call(kernel, like(X), scratch_shapes=[pltpu.SemaphoreType.REGULAR])()


def chip_facts():
    device = jax.devices()[0]
    abstract = jax.make_mesh((2,), ("x",)).abstract_mesh.abstract_device
    return (
        jax.default_backend(),
        device.platform,
        device.device_kind,
        abstract.device_kind,
        getattr(device, "core_count", None),
    )


@pytest.mark.parametrize("interpret", [False, True, pltpu.InterpretParams()])
def test_every_launch_is_simulated(interpret):
    with plsim.simulate("tpu-v5e") as sim:
        assert_same_bits(double(X, interpret=interpret), 2 * X)
        assert [launch.name for launch in sim.launches] == ["kernel"]


def test_jax_answers_for_the_chip_inside_the_block_only():
    before = chip_facts()
    with plsim.simulate("TPU v5"):
        assert chip_facts() == ("tpu", "tpu", "TPU v5", "TPU v5", 2)
        assert (pltpu.get_tpu_info().generation, len(jax.devices("tpu"))) == (5, 8)
        with plsim.simulate("b200"):
            assert chip_facts() == ("gpu", "gpu", "NVIDIA B200", "NVIDIA B200", 148)
            assert jax.devices()[0].compute_capability == "10.0"
        assert chip_facts()[2] == "TPU v5"
    assert chip_facts() == before == ("cpu", "cpu", "cpu", "cpu", None)


def test_nothing_compiled_is_reused_for_another_chip_or_outside():
    @jax.jit
    def generation(x):
        return double(x) * 0 + pltpu.get_tpu_info().generation

    for chip, expected in [("tpu-v4", 4), ("tpu-v6e", 6), ("tpu-v4", 4)]:
        with plsim.simulate(chip):
            assert generation(X)[0, 0] == expected
            doubled = jax.jit(double)
            doubled(X)
    with pytest.raises(ValueError, match="Only interpret mode"):
        doubled(X)


def test_arrays_sharded_outside_the_block_work_inside_and_after():
    mesh = jax.make_mesh((2,), ("x",))
    split = jax.sharding.PartitionSpec("x")
    x = jax.device_put(ramp(16, 128), jax.sharding.NamedSharding(mesh, split))
    with plsim.simulate("tpu-v5e") as sim, jax.set_mesh(mesh):
        out = jax.jit(jax.shard_map(double, in_specs=split, out_specs=split, check_vma=False))(x)
    assert_same_bits(out + x, 3 * ramp(16, 128))
    assert sorted(launch.devices for launch in sim.launches) == [(0,), (1,)]


@jax.custom_vjp
def differentiable(x):
    return double(x)


differentiable.defvjp(lambda x: (double(x), None), lambda _, cotangent: (double(cotangent),))


@pytest.mark.parametrize(
    ("function", "expected"),
    [
        (lambda x: jax.vmap(double)(jnp.stack([x, -x]))[1], -2 * X),
        (lambda x: lax.scan(lambda y, _: (double(y), None), x, length=3)[0], 8 * X),
        (lambda x: lax.cond(x[0, 0] > 0, double, jnp.negative, x), 2 * X),
        (lambda x: lax.while_loop(lambda y: y[0, 0] < 5, double, x), 8 * X),
        (jax.grad(lambda x: (differentiable(x) ** 2).sum()), 8 * X),
        (jax.grad(jax.checkpoint(lambda x: (differentiable(x) ** 2).sum())), 8 * X),
        (
            jax.grad(
                lambda x: lax.scan(lambda y, _: (differentiable(y), None), x, length=2)[0].sum()
            ),
            0 * X + 4,
        ),
        (sharded(1, double), 2 * X),
    ],
)
def test_launches_under_transformations(function, expected):
    with jax.enable_checks():
        assert_same_bits(simulated("tpu-v5e", function, X), expected)


def test_a_function_compiled_ahead_of_time_can_be_called_again():
    with plsim.simulate("tpu-v5e") as sim:
        compiled = jax.jit(double).lower(X).compile()
        assert_same_bits(compiled(compiled(compiled(X))), 8 * X)
    assert len(sim.launches) == 3


def test_a_kernels_metadata_is_in_the_hlo():
    with plsim.simulate("tpu-v5e"):
        compiled = jax.jit(lambda x: double(x, metadata={"team": "red"})).lower(X).compile()
    assert 'kernel_metadata={\n"team":"red"\n}' in compiled.as_text()


def test_options_for_the_tpu_compiler_are_ignored():
    with plsim.simulate("tpu-v5e"):
        options = {"xla_tpu_scoped_vmem_limit_kib": 65536}
        assert_same_bits(jax.jit(double, compiler_options=options)(X), 2 * X)


def test_a_decorated_function_gets_a_new_machine_at_each_call():
    @plsim.simulate("tpu-v5e")
    def run(fails):
        return stuck() if fails else double(X)

    with pytest.raises(plsim.KernelError):
        run(True)
    assert_same_bits(run(False), 2 * X)


@pytest.mark.parametrize("reads_result", [False, True])
def test_a_deadlock_is_raised_by_the_end_of_the_block(reads_result):
    with pytest.raises(plsim.KernelError) as caught, plsim.simulate("tpu-v5e"):
        out = stuck()
        if reads_result:
            np.asarray(out)
    [finding] = pickle.loads(pickle.dumps(caught.value)).findings
    assert finding.kind == "deadlock"
    assert str(finding.locations[0]) == f"{__file__}:{stuck.__code__.co_firstlineno + 2}"
    jax.effects_barrier()


def test_launches_from_another_thread_belong_to_the_block():
    with plsim.simulate("tpu-v5e") as sim, concurrent.futures.ThreadPoolExecutor(1) as pool:
        out = pool.submit(double, X).result()
        with pytest.raises(ValueError, match="another thread"):
            pool.submit(plsim.simulate("h100", patience=0.1).__enter__).result()
    assert len(sim.launches) == 1
    assert_same_bits(out, 2 * X)


def test_jaxs_refusal_is_its_own_error_with_a_note():
    def kernel(out):
        out[0, 0] = 1.0

    with (
        pytest.raises(ValueError, match="Cannot store scalars to VMEM") as caught,
        plsim.simulate("v6e"),
    ):
        pl.pallas_call(kernel, like(X))()
    assert "JAX refuses to lower this kernel for tpu-v6e" in "".join(caught.value.__notes__)


def test_what_has_no_model_is_unsupported_at_its_line():
    def kernel(x, out):
        pltpu.matmul_push_rhs(x[...], 0, 0)

    line = kernel.__code__.co_firstlineno + 1
    with (
        pytest.raises(plsim.Unsupported, match=f"matmul_push_rhs at .*:{line}: .* by hand"),
        plsim.simulate("tpu-7x"),
    ):
        pl.pallas_call(kernel, like(X))(ramp(256, 256))


def test_a_pinned_buffer_is_unsupported():
    from jax._src.state.primitives import pin, unpin

    def through_kernel(x):
        specs = {"in_specs": [(spec := pl.BlockSpec(memory_space=pl.ANY))], "out_specs": spec}
        x = pin(x)
        return unpin(pl.pallas_call(lambda *_: None, x, input_output_aliases={0: 0}, **specs)(x))

    with pytest.raises(plsim.Unsupported, match="pinned"), plsim.simulate("tpu-v5e"):
        jax.jit(through_kernel)(X)


def test_subnormals_survive_although_xla_flushes_them():
    from jax.experimental.pallas import mosaic_gpu as plgpu

    def kernel(x, out):
        out[...] = x[...] + x[...]

    x = np.arange(128, dtype=np.uint32)
    out = simulated(
        "h100", plgpu.kernel(kernel, out_type=like(x.view(np.float32))), x.view(np.float32)
    )
    assert_same_bits(out.view(np.uint32), 2 * x)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"chip": "a100"}, "plsim knows tpu-v4"),
        ({"chip": None}, "chip must be a name"),
        ({"seed": -1}, "seed must be"),
        ({"seed": 1.5}, "seed must be"),
        ({"schedules": 0}, "schedules must be"),
        ({"warn": ["races"]}, "plsim knows race,"),
        ({"warn": "deadlock"}, "cannot be a warning"),
        ({"policy": "fast"}, "plsim knows random,"),
        ({"replay": "v9"}, "not a schedule"),
    ],
)
def test_bad_arguments_name_their_cause(arguments, cause):
    with pytest.raises(ValueError, match=cause):
        plsim.simulate(**{"chip": "h100", **arguments})


def test_a_newer_jax_gets_one_warning(monkeypatch):
    monkeypatch.setattr(version, "NEWEST_JAX", (0, 1, 0))
    monkeypatch.setattr(
        version, "_newer_jax_notices", functools.cache(version._newer_jax_notices.__wrapped__)
    )
    with pytest.warns(
        UserWarning, match=f"up to 0.1.0, and this is JAX {jax.__version__}"
    ) as heard:
        for _ in range(2):
            simulated("tpu-v5e", double, X)
    assert [each.filename.rpartition("/")[2] for each in heard] == ["kernel_helpers.py"]
