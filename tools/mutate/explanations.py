"""Why each mutant of the built-in workloads that gives no error is not a bug that plsim missed."""

from __future__ import annotations

import linecache

from tools.mutate.mutants import Mutant

_ERASES = "the store now erases a result; that is wrong in every schedule, and breaks no rule"
_EMPTY_GROUP = "the pipeline has no output, so the group is empty"
_SET_TWICE = "in JAX 0.10.2 the kernel and its loop both initialise the buffer"
_EXITS_EARLY = "the block exits during its last store, as JAX's Blackwell kernels do: a warning"
_FOR_SPEED = "the schedule barrier guards no memory; it only staggers the warpgroups"

# By workload, op and a piece of the source line; line numbers differ between versions of JAX.
_HARMLESS = {
    ("tpu_splash_attention", "tpu.vector_store", "_scratch_ref[...] = jnp.zeros_like"): (
        "JAX 0.10.2 clears its scratch after the last use as well as before the first"
    ),
    ("tpu_paged_attention", "tpu.vector_store", "_like("): _SET_TWICE,
    ("tpu_all_gather", "tpu.sem_signal", "device_id=left_neighbor"): (
        "the DMA that it lets in shares neither memory nor a semaphore with the local copy"
    ),
    ("gpu_all_gather", "plsim.semaphore_wait", "done_barrier"): (
        "in JAX 0.10.2 it passes a store in a branch that is never taken"
    ),
    ("gpu_matmul", "plsim.commit_group", "eval_pipeline("): _EMPTY_GROUP,
    ("gpu_matmul", "plsim.wait_wgmma", "acc_ref[...]"): "each step has waited for its own wgmma",
    ("gpu_matmul", "plsim.wait_stores", "wait_smem_to_gmem(0"): (
        "with an even number of stores for each tile, the waits before each store suffice"
    ),
    ("gpu_matmul", "plsim.wait_stores", "wait_smem_to_gmem(1"): (
        "before the first store of a tile, the wait for all stores has just passed"
    ),
    ("gpu_matmul", "plsim.commit_group", "copy_smem_to_gmem("): (
        "the third of four stores joins the last one's group, awaited before SMEM is reused"
    ),
    ("gpu_attention", "plsim.barrier_arrive", "schedule_barrier"): _FOR_SPEED,
    ("gpu_attention", "plsim.barrier_wait", "schedule_barrier"): _FOR_SPEED,
    ("gpu_attention", "plsim.commit_group", "pipeline_callback("): _EMPTY_GROUP,
    ("gpu_attention", "plsim.commit_group", "copy_smem_to_gmem("): _EXITS_EARLY,
    ("gpu_attention", "plsim.wait_stores", "wait_smem_to_gmem(0"): _EXITS_EARLY,
    ("gpu_attention", "plsim.barrier_wait", "pipeline(k_ref"): (
        "the pipeline's closing waits guard no refill, and the block exits after them"
    ),
}


def explanation(workload: str, mutant: Mutant, verdict: str) -> str | None:
    if verdict == "wrong":
        return _ERASES if mutant.change == "delay" and mutant.op.endswith("store") else None
    source = linecache.getline(mutant.file, mutant.line)
    for (name, op, piece), reason in _HARMLESS.items():
        if (name, op) == (workload, mutant.op) and piece in source:
            return reason
    return None
