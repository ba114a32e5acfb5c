"""Bodies of inline_mgpu, whose results depend on where each lane's elements are."""

import functools
import re

import jax.numpy as jnp
import numpy as np
import pytest
from blackwell import on_b200
from hopper import array, launch, load, on_h100, under_both_semantics
from jax import lax
from jax.experimental import pallas as pl
from jax.experimental.mosaic import gpu as mgpu
from jax.experimental.pallas import mosaic_gpu as plgpu
from jaxlib.mlir import ir
from jaxlib.mlir.dialects import arith, gpu, llvm, memref, nvvm, vector
from kernel_helpers import assert_same_bits, like, normal, ramp

import plsim

LANE = plgpu.LoweringSemantics.Lane
ONE_EACH = plgpu.Layout.WG_STRIDED((128,), vec_size=1)
WORDS = np.random.default_rng(0).integers(0, 2**32, (3, 128), np.uint32)


def mapped(body, layout, *arrays, semantics=LANE):
    x = arrays[0]
    result = plgpu.ShapeDtypeStruct(x.shape, x.dtype, layout)

    def kernel(*refs):
        inlined = plgpu.inline_mgpu(arg_types=[layout] * len(arrays), return_type=result)(body)
        refs[-1][...] = inlined(*(load(ref, layout) for ref in refs[:-1]))

    return lambda: launch(kernel, semantics, like(x))(*arrays)


@under_both_semantics
@pytest.mark.parametrize(
    "layout",
    [plgpu.Layout.WGMMA, plgpu.Layout.TCGEN05, plgpu.Layout.WG_STRIDED((128, 16), vec_size=4)],
)
def test_each_element_knows_its_index(layout, semantics):
    def add_position(_, x):
        def at(value, index):
            row, column = (arith.index_cast(value.type, each) for each in index)
            return arith.addi(value, arith.addi(arith.muli(row, mgpu.c(100, value.type)), column))

        return x.foreach(at, create_array=True, is_signed=True)

    x = 100_000 * ramp(128, 16, dtype=np.int32)
    rows, columns = np.indices(x.shape)
    out = on_h100(mapped(add_position, layout, x, semantics=semantics))
    np.testing.assert_array_equal(out, x + 100 * rows + columns)


def by_ptx(text, *arrays):
    def body(_, *operands):
        words = [vector.extract(x.registers.item(), [], [0]) for x in operands]
        word = llvm.inline_asm(words[0].type, words, text, "=r" + ",r" * len(words))
        register = vector.broadcast(operands[0].registers.item().type, word)
        return mgpu.FragmentedArray(
            _registers=np.array([register], object), _layout=operands[0].layout, _is_signed=False
        )

    return mapped(body, ONE_EACH, *arrays)


A, B, C = WORDS


@pytest.mark.parametrize(
    "text, expected",
    [
        ("lop3.b32 $0, $1, $2, $3, 0xE8;", A & B | A & C | B & C),
        ("lop3.b32 $0, $1, $2, $3, 0x6a;", A & B ^ C),
        ("prmt.b32 $0, $1, $2, 0x5410;", A & 0xFFFF | B << 16),
        ("prmt.b32 $0, $1, $2, 0x8880;", A.astype(np.int8).astype(np.int32).view(np.uint32)),
        ("{ .reg .b32 t; and.b32 t, $2, 63; shr.u32 $0, $1, t; }", A >> (B & 63)),
        ("{.reg .b32 t; mov.b32 t, $1; {.reg .b32 t; mov.b32 t, 7;} mov.b32 $0, t;}", A),
        (
            "max.u32 $0, $1, $2; /* ; */ add.u32 $0, $0, %laneid;",
            np.maximum(A, B) + np.arange(128, dtype=np.uint32) % 32,
        ),
        ("shr.s32 $0, $1, 40;", (A.view(np.int32) >> 31).view(np.uint32)),
        ("{ .reg .b16 x, y; mov.b32 {x, y}, $1; mov.b32 $0, {y, x}; }", A << 16 | A >> 16),
    ],
)
def test_ptx(text, expected):
    assert_same_bits(on_h100(by_ptx(text, *WORDS)), expected)


@pytest.mark.parametrize("text", ["brev.b32 $0, $1", "add.f32 $0, $1"])
def test_an_unknown_instruction_is_refused_by_name(text):
    with pytest.raises(plsim.Unsupported, match=re.escape(f"`{text}`")), plsim.simulate("h100"):
        by_ptx(f"{text};", A)()


@pytest.mark.parametrize(
    "body, function",
    [
        (lambda _, x: x.abs(), jnp.abs),
        (lambda _, x: x.tanh(approx=True), jnp.tanh),
        (
            lambda _, x: x.astype(ir.Float8E4M3FNType.get()).astype(ir.F32Type.get()),
            lambda x: x.astype(jnp.float8_e4m3fn).astype(jnp.float32),
        ),
    ],
)
def test_methods_of_a_fragmented_array(body, function):
    x = normal(0, 64, 16)
    out = on_h100(mapped(body, plgpu.Layout.WGMMA, x))
    np.testing.assert_allclose(out, function(x), rtol=1e-6)


def test_a_quotient_is_rounded_down():
    x = ramp(64, 16, dtype=np.int32) - 500
    assert_same_bits(on_h100(mapped(lambda _, x: x // 7, plgpu.Layout.WGMMA, x)), x // 7)


@pytest.mark.parametrize("has_barrier", [False, True])
def test_warps_race_within_a_body(has_barrier):
    def kernel(x, out, smem):
        result = plgpu.ShapeDtypeStruct(x.shape, x.dtype, ONE_EACH)

        @plgpu.inline_mgpu(arg_types=(ONE_EACH, plgpu.RefType()), return_type=result)
        def reverse(_, x, smem):
            row, last = mgpu.memref_slice(smem, 1), mgpu.c(127, ir.IndexType.get())
            x.foreach(lambda value, index: memref.store(value, row, index))
            if has_barrier:
                mgpu.warpgroup_barrier()
            return x.foreach(
                lambda _, index: memref.load(row, [arith.subi(last, *index)]), create_array=True
            )

        out[...] = reverse(load(x, ONE_EACH), smem)

    call = launch(kernel, LANE, array(128), plgpu.SMEM((2, 128), jnp.float32))
    if has_barrier:
        return assert_same_bits(on_h100(call, ramp(128)), ramp(128)[::-1])
    with pytest.raises(plsim.KernelError, match="accesses of warps"), plsim.simulate("h100"):
        call(ramp(128))


def test_an_unknown_op_is_refused_by_name():
    def body(_, x):
        gpu.block_id(gpu.Dimension.x)
        return x

    with pytest.raises(plsim.Unsupported, match=r"gpu\.block_id"), plsim.simulate("h100"):
        mapped(body, ONE_EACH, A)()


def test_lanes_exchange_values():
    def body(_, x):
        word = mgpu.utils.shfl_bfly(vector.extract(x.registers.item(), [], [0]), 5)
        register = vector.broadcast(x.registers.item().type, word)
        registers = np.array([register], object)
        return mgpu.FragmentedArray(_registers=registers, _layout=x.layout, _is_signed=False)

    assert_same_bits(on_h100(mapped(body, ONE_EACH, A)), A[np.arange(128) ^ 5])


def reversed_prefix(count):
    """Each of the first threads of the block copies one element, from 199 downwards."""

    def kernel(count, given, out, x):
        x[...] = given[...]

        @plgpu.inline_mgpu(arg_types=(plgpu.RefType(), plgpu.RefType(), plgpu.Layout.WG_SPLAT))
        def copy(_, x, out, count):
            thread, index = gpu.thread_id(gpu.Dimension.x), ir.IndexType.get()
            limit = arith.index_cast(index, count.registers.item())
            with mgpu.when(arith.cmpi(arith.CmpIPredicate.slt, thread, limit)):
                source = arith.subi(mgpu.c(199, index), thread)
                memref.store(memref.load(x, [source]), out, [thread])

        copy(x, out, count[0])

    def with_own_copy(*refs):
        pl.run_scoped(
            lambda x: kernel(*refs, x.at[lax.axis_index("t")]), copies, collective_axes="t"
        )

    copies = plgpu.SMEM((2, 256), jnp.float32)
    call = launch(with_own_copy, LANE, array(256), num_threads=2, thread_name="t")
    return lambda: call(np.int32([count]), ramp(256))[:count]


def test_only_active_lanes_access_memory():
    assert_same_bits(on_h100(reversed_prefix(150)), ramp(200)[::-1][:150])
    with pytest.raises(plsim.KernelError, match="out-of-bounds"), plsim.simulate("h100"):
        reversed_prefix(201)()


def any_in_warp(flags, layout):
    per_warp = plgpu.ShapeDtypeStruct((), jnp.bool_, plgpu.Layout.WG_SPLAT)

    @plgpu.inline_mgpu(arg_types=(layout,), return_type=per_warp)
    def vote(_, flags):
        own = vector.extract(functools.reduce(arith.ori, flags.registers.flat), [], [0])
        everyone = mgpu.c(0xFFFFFFFF, ir.IntegerType.get_signless(32))
        return mgpu.FragmentedArray.splat(nvvm.vote_sync(everyone, own, "any"), (), is_signed=False)

    return vote(flags)


def with_a_vote(x, when_negative):
    layout = plgpu.Layout.TCGEN05

    def kernel(x, out, tmem, branched):
        value = load(x, layout)
        plgpu.async_store_tmem(tmem, value)
        plgpu.commit_tmem()

        def negative():
            when_negative(out, tmem, value)
            plgpu.barrier_arrive(branched)

        has_negative = any_in_warp(value.min(1) < 0, layout.reduce(1))
        lax.cond(has_negative, negative, lambda: plgpu.barrier_arrive(branched))
        plgpu.barrier_wait(branched)
        plgpu.commit_tmem()
        out[...] = plgpu.async_load_tmem(tmem)

    scratch = plgpu.TMEM(x.shape, x.dtype), plgpu.Barrier()
    return lambda: launch(kernel, LANE, like(x), *scratch)(x)


@pytest.mark.parametrize("warps", [[], [1], [0, 3], [0, 1, 2, 3]])
def test_warps_branch_on_their_own_votes(warps):
    x = ramp(4, 32, 16)
    x[warps, 7, 3] = -1
    expected = x.copy()
    expected[warps] *= 2

    def double(out, tmem, value):
        plgpu.async_store_tmem(tmem, 2 * value)

    assert_same_bits(on_b200(with_a_vote(x.reshape(128, 16), double)), expected.reshape(128, 16))


def test_a_store_by_only_some_warps_is_refused_only_if_they_disagree():
    def store(out, tmem, value):
        out[...] = value

    assert_same_bits(on_b200(with_a_vote(-ramp(128, 16), store)), -ramp(128, 16))
    with pytest.raises(plsim.Unsupported, match="only some warps"), plsim.simulate("b200"):
        with_a_vote(ramp(128, 16) - 20, store)()
