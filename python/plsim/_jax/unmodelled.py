"""What JAX can lower and plsim has no model of, with the reason that a user is given.

A test fails when JAX has an op or primitive that is neither modelled nor listed here, and
docs/unsupported.md is generated from these tables.
"""

from __future__ import annotations


def _each(reason: str, names: str) -> dict[str, str]:
    return dict.fromkeys(names.split(), reason)


GPU_PRIMITIVES = {
    **_each("only GPUs before Hopper have it", "wait_gmem_to_smem"),
}

TPU_OPS = {
    **_each(
        "no Pallas primitive lowers to it",
        "core_id reduce reinterpret_cast subcore_id tile_size vector_load_store_idx_add",
    ),
    **_each(
        "plsim has no model of driving the matrix unit by hand",
        "matmul_acc_lhs matmul_lhs_fifo matmul_pop matmul_pop_fifo matmul_push_rhs",
    ),
    **_each(
        "only the TPU compiler's own passes make it",
        """assume_layout bitcast_vreg broadcast_in_sublanes create_mask create_subelement_mask
        erase_memref_layout extf fptosi fptoui gather internal_scratch mask_cast pack_vmsk relayout
        repeat roll_vectors shuffled_load shuffled_store sitofp stochastic_convert_elementwise
        sublane_shuffle trace truncf uitofp unroll_vectors""",
    ),
}
