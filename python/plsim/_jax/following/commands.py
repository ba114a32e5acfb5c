"""The primitives that are put into a program: commands for the engine, and blank masks."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from plsim._jax import ffi_call
from plsim._jax.ffi_call import LAUNCH_EFFECT
from plsim._jax.private import core, hlo, ir, mlir

MASK = np.dtype(np.uint16)

# Its operands are indices, or for "unmask" a mask. For "mask" it has a result, of the type `aval`.
command_p = core.Primitive("plsim_command")
command_p.multiple_results = True
command_p.def_effectful_abstract_eval(
    lambda *operands, aval, **_: ([] if aval is None else [aval], {LAUNCH_EFFECT})
)

# The mask of an array that is all defined.
blank_p = core.Primitive("plsim_blank")
blank_p.def_abstract_eval(lambda *, aval: aval)

# The same array under another explicit sharding, which is only a matter of its type.
retyped_p = core.Primitive("plsim_retyped")
retyped_p.def_abstract_eval(lambda x, *, aval: aval)


def mask_type(aval: Any) -> Any:
    return aval.update(dtype=MASK, weak_type=False, memory_space=core.MemorySpace.Device)


def _integers(values: Sequence[int]) -> Any:
    return ir.DenseI64ArrayAttr.get(list(values))


def _lower_command(
    ctx: Any, *operands: Any, verb: str, numbers: Sequence[int], frame: Any, aval: Any
) -> list[Any]:
    index_type = ir.IntegerType.get_signless(64)
    mask = operands[0] if verb == "unmask" else mlir.ir_constant(np.zeros(1, MASK))
    indices = [
        hlo.reshape(
            ir.RankedTensorType.get((1,), index_type),
            hlo.convert(ir.RankedTensorType.get((), index_type), index),
        )
        for index in (() if verb == "unmask" else operands)
    ]
    no_indices = ir.DenseElementsAttr.get(np.zeros(1, np.int64))
    shape = (1,) if aval is None else aval.shape
    span = (frame.start_line, frame.start_column, frame.end_line, frame.end_column) if frame else ()
    token = ctx.tokens_in.get(LAUNCH_EFFECT)
    token, result = mlir.custom_call(
        "plsim_command",
        result_types=[token.type, ir.RankedTensorType.get(shape, mask.type.element_type)],
        operands=[
            token,
            ffi_call.device_index(ctx),
            hlo.concatenate(indices, mlir.i64_attr(0)) if indices else hlo.constant(no_indices),
            mask,
        ],
        backend_config={
            "verb": ir.StringAttr.get(verb),
            "numbers": _integers(numbers),
            "file": ir.StringAttr.get(frame.file_name if frame else ""),
            "span": _integers([each or 0 for each in span]),
        },
        api_version=4,
        has_side_effect=True,
        operand_layouts=[[], [], [0], list(reversed(range(mask.type.rank)))],
        result_layouts=[[], list(reversed(range(len(shape))))],
    ).results
    ctx.set_tokens_out(ctx.tokens_in.update_tokens(mlir.TokenSet({LAUNCH_EFFECT: token})))
    return [] if aval is None else [result]


mlir.register_lowering(command_p, _lower_command, cacheable=False)
mlir.register_lowering(blank_p, lambda ctx, *, aval: [mlir.full_like_aval(ctx, 0, aval)])
mlir.register_lowering(retyped_p, lambda ctx, x, *, aval: [x])
