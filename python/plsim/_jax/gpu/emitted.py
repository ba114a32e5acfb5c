"""Reads what only JAX's real lowering knows from the module that it has emitted."""

from __future__ import annotations

import collections
import functools
import re
from collections.abc import Mapping
from typing import Any

from plsim._jax.private import ir

_PLACE = re.compile(r'":(\d+):(\d+)')
_MULTIMEM = re.compile(r"multimem\.\S*?(?:\.v(\d))?\.(?:[bfsu]f?(\d+)|e\dm\d)(?:x(\d))?\s")
_WANTED = ("llvm.inline_asm", "nvvm.cp.", "arith.subf", "arith.negf")


class Emitted:
    def __init__(self, module: Any) -> None:
        self.module = module

    @functools.cached_property
    def _by_place(self) -> Mapping[tuple[int, int], set[str]]:
        found = collections.defaultdict(set)

        def visit(op: Any) -> Any:
            if op.name.startswith(_WANTED) and (place := _PLACE.search(str(op.location))):
                is_asm = op.name == "llvm.inline_asm"
                text = op.attributes["asm_string"].value if is_asm else op.name
                found[int(place[1]), int(place[2])].add(text)
            return ir.WalkResult.ADVANCE

        self.module.operation.walk(visit)
        return found

    def at(self, frame: Any) -> str:
        """The PTX and the ops that an expression of the user's has become, one to a line."""
        place = frame and (frame.start_line, frame.start_column or 0)
        return "\n".join(sorted(self._by_place.get(place, ())))

    def multimem_bytes(self, frame: Any) -> int | None:
        """Of the narrowest multimem instruction there."""
        sizes = (
            int(count or 1) * int(bits or 8) * int(packed or 1) // 8
            for count, bits, packed in _MULTIMEM.findall(self.at(frame))
        )
        return min(sizes, default=None)
