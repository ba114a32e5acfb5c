"""Walks a jaxpr, and gives each equation to the rule for its primitive."""

from __future__ import annotations

import dataclasses
import itertools
from collections.abc import Callable, Hashable, Sequence
from typing import Any, NoReturn, TypeVar

import jax
import numpy as np

from plsim import _core
from plsim._jax import ir_text
from plsim._jax.gpu import divergence
from plsim._jax.gpu.builder import I32, Builder, Value
from plsim._jax.gpu.emitted import Emitted
from plsim._jax.ir_text import Type
from plsim._jax.private import core, pallas_primitives, pallas_utils, source_info_util
from plsim.errors import Unsupported

_MAX_FRAMES = 8

Rule = TypeVar("Rule", bound=Callable[..., Any])
# By the primitive's name. A rule takes the importer, the operands, and the parameters by keyword.
RULES: dict[str, Callable[..., Any]] = {}


def rule(*primitives: str) -> Callable[[Rule], Rule]:
    def register(function: Rule) -> Rule:
        RULES.update(dict.fromkeys(primitives, function))
        return function

    return register


def primitive_name(primitive: Any) -> str:
    """Some names end in "_p" in some versions of JAX."""
    return str(primitive.name).removesuffix("_p")


def type_of(aval: Any) -> Type:
    return Type(tuple(aval.shape), aval.dtype)


@dataclasses.dataclass(frozen=True)
class Geometry:
    """The launch, as JAX's lowering has worked it out."""

    chip: _core.Chip
    grid: tuple[int, ...]
    cluster: tuple[int, ...]
    warpgroups: int
    axis_names: Any  # .grid, .cluster and .wg
    mesh: Any  # of devices, or None
    params: Any  # plgpu.CompilerParams


class Importer(Builder):
    def __init__(self, geometry: Geometry, unsupported: dict[str, str], emitted: Emitted) -> None:
        super().__init__()
        self.geometry = geometry
        self.emitted = emitted
        self.tiles: dict[str, tuple[int, ...]] = {}  # for each axis, by the name of a ref to SMEM
        self.communicates = False
        self.uses_barrier_semaphore = False
        self.warp_axis: Hashable | None = None
        self.program_ids: Sequence[Value | None] = ()
        # JAX allocates each memory and each kind of barrier from a stack, and so do these.
        self.smem_top = self.smem_bytes = self.semaphore_top = 0
        self.tmem_top = self.tmem_peak = 0
        self.has_collective_tmem = False
        self.active_warps: Value | None = None  # a flag for each, in a branch that only some take
        self.barriers_in_use: list[Hashable] = []
        self.barrier_slots: dict[Hashable, int] = {}
        self._unsupported = unsupported
        self._frames: list[Any] = []
        self._equation: Any = None
        self._layouts: dict[Any, Any] = {}  # by variable, where a cast states it

    @property
    def results(self) -> list[Type]:
        """Of the equation being imported."""
        return [type_of(variable.aval) for variable in self._equation.outvars]

    @property
    def result(self) -> Type:
        return self.results[0]

    @property
    def primitive(self) -> str:
        return primitive_name(self._equation.primitive)

    @property
    def stated_layout(self) -> Any:
        """Of the result, if it is cast to one."""
        return self._layouts.get(self._equation.outvars[0])

    def last_literal(self) -> Any:
        operand = self._equation.invars[-1]
        if not isinstance(operand, core.Literal):
            self.refuse("this operand must be known when the kernel is traced")
        return operand.val

    def _here(self) -> str:
        frame = self.frame
        return self.primitive + (f" at {frame.file_name}:{frame.start_line}" if frame else "")

    def refuse(self, reason: str) -> NoReturn:
        raise Unsupported(f"{self._here()}: {reason}")

    def require_blackwell(self, what: str) -> None:
        """JAX lowers it for any GPU, and leaves the refusal to ptxas."""
        chip = self.geometry.chip
        if not chip.has_tcgen05:
            raise ValueError(f"{self._here()}: {what} needs Blackwell, and the chip is {chip.name}")

    def call(
        self, jaxpr: Any, args: Sequence[Any], *, located: bool = True, is_inlined: bool = False
    ) -> list[Any]:
        """Imports `jaxpr` in place. Unless it is `located`, its ops get the caller's line.

        Unless it `is_inlined`, its results end a region, and must be the same in every warp.
        """
        # Made only if `args` lacks them: one that `args` has may be a ref.
        constants = (
            self.constant(const, np.asarray(const).dtype)
            for const in getattr(jaxpr, "consts", ())
            if not isinstance(const, core.Tracer)
        )
        jaxpr = getattr(jaxpr, "jaxpr", jaxpr)
        variables = [*jaxpr.constvars, *jaxpr.invars]
        operands = args if len(args) == len(variables) else [*constants, *args]
        values = dict(zip(variables, operands, strict=True))

        def read(atom: Any) -> Any:
            return (
                self.constant(atom.val, atom.aval.dtype)
                if isinstance(atom, core.Literal)
                else values[atom]
            )

        for cast in jaxpr.eqns:
            if cast.primitive.name == "layout_cast" and not isinstance(
                cast.invars[0], core.Literal
            ):
                self._layouts[cast.invars[0]] = cast.params["new_layout"]
        outer = self._equation, self._frames, self.location
        for equation in jaxpr.eqns:
            self._equation = equation
            if located:
                self._locate(equation, outer[1])
            if self.primitive not in RULES:
                self.refuse(
                    self._unsupported.get(self.primitive, "plsim has no model of this primitive")
                )
            operands = list(map(read, equation.invars))
            results = divergence.apply(self, RULES[self.primitive], equation, operands)
            if not equation.primitive.multiple_results:
                results = [results]
            values.update(zip(equation.outvars, results or (), strict=True))
        self._equation, self._frames, self.location = outer
        returned = list(map(read, jaxpr.outvars))
        return returned if is_inlined else [divergence.agreed(self, each) for each in returned]

    def _locate(self, equation: Any, enclosing: list[Any]) -> None:
        own = itertools.islice(
            source_info_util.user_frames(equation.source_info.traceback), _MAX_FRAMES
        )
        self._frames = list(dict.fromkeys([*own, *enclosing]))[:_MAX_FRAMES]
        self.location = ""
        for frame in reversed(self._frames):
            start = f"{frame.start_line}:{frame.start_column or 0}"
            span = f"{start} to {frame.end_line or 0}:{frame.end_column or 0}"
            here = f"{ir_text.quote(frame.file_name)}:{span}"
            self.location = f"callsite({here} at {self.location})" if self.location else here
        self.location = self.location or "unknown"

    @property
    def user_frames(self) -> list[Any]:
        """Of the equation being imported, innermost first."""
        return self._frames

    @property
    def frame(self) -> Any:
        return self._frames[0] if self._frames else None

    def expand(self, function: Callable[..., Any], *args: Any) -> Value:
        """Imports what a JAX function computes from trees of Values."""
        leaves, tree = jax.tree.flatten(args)
        values = [leaf if isinstance(leaf, Value) else self.constant(leaf) for leaf in leaves]
        shapes = [jax.ShapeDtypeStruct(value.shape, value.dtype) for value in values]
        jaxpr = jax.make_jaxpr(lambda *flat: function(*jax.tree.unflatten(tree, flat)))(*shapes)
        result: Value = self.call(jaxpr, values, located=False)[0]
        return result

    def index(self, of: str, axis: int = 0) -> Value:
        return self.value("plsim.index", [], I32, of=of, axis=axis)

    def axis_index(self, name: Hashable) -> Value:
        names, mesh = self.geometry.axis_names, self.geometry.mesh
        if name == self.warp_axis:
            return self.index("warp")
        if mesh is not None and name in mesh.axis_names:
            sizes = list(mesh.shape.values())
            axis = mesh.axis_names.index(name)
            stride = int(np.prod(sizes[axis + 1 :]))
            outer = self.value(
                "arith.divsi", [self.value("tpu.device_id", [], I32), self.constant(stride)], I32
            )
            return self.value("arith.remsi", [outer, self.constant(sizes[axis])], I32)
        if name == names.wg:
            return self.index("warpgroup")
        if name in names.cluster:
            return self.index("cluster", self.cluster_axes(name)[0])
        return self.index("grid", names.grid.index(name))

    def cluster_axes(self, names: Any) -> list[int]:
        return [self.geometry.axis_names.cluster.index(name) for name in jax.tree.leaves(names)]

    def logical_device(self, device_id: Any, id_type: Any) -> Value:
        mesh = self.geometry.mesh
        if mesh is None:
            self.refuse("another device is addressed outside shard_map")
        self.communicates = True
        ids, tree = jax.tree.flatten(device_id)

        def logical(ids: list[Any], own: list[Any]) -> Any:
            def axis_index(name: Hashable) -> Any:
                return own[mesh.axis_names.index(name)]

            info = pallas_utils.MeshInfo.from_mesh(mesh)
            return pallas_primitives.device_id_to_logical(
                info, jax.tree.unflatten(tree, ids), id_type, axis_index
            )[0]

        return self.expand(logical, ids, [self.axis_index(name) for name in mesh.axis_names])
