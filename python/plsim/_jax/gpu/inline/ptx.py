"""Translates inline PTX, instruction by instruction. Its registers hold bits, and have no type."""

from __future__ import annotations

import functools
import re
from collections.abc import Callable, Sequence
from typing import Any, NoReturn

import numpy as np

from plsim._jax import ir_text
from plsim._jax.gpu.inline.effects import Effects
from plsim._jax.gpu.inline.lanes import FLAG, WARP_LANES, Item, Known, Lanes, bits_of
from plsim._jax.gpu.rules_arithmetic import convert

_WORD = np.dtype(np.int32)
_INSTRUCTION = re.compile(r"(?:@(!?)(\S+)\s+)?([\w.:]+)\s*(.*)", re.DOTALL)
_FLOATS = ("f32", "f16", "bf16")
_INTEGER_OPS = {"add": "addi", "sub": "subi", "mul.lo": "muli", "and": "andi", "or": "ori"}
_INTEGER_OPS |= {"xor": "xori"}
_FLOAT_OPS = {"add": "addf", "sub": "subf", "mul": "mulf", "max": "maxnumf", "min": "minnumf"}
_FLOAT_OPS |= {"max.NaN": "maximumf", "min.NaN": "minimumf"}
_FLOAT_OPS |= {f"{name}.rn": _FLOAT_OPS[name] for name in ("add", "sub", "mul")}
_FLOAT_FUNCTIONS = {"abs": "math.absf", "neg": "arith.negf", "tanh.approx": "math.tanh"}
_FLOAT_FUNCTIONS |= {"ex2.approx.ftz": "math.exp2", "lg2.approx.ftz": "math.log2"}
_CONVERTIBLE = {"e4m3": "f8E4M3FN", "e5m2": "f8E5M2", **{name: name for name in _FLOATS}}
_SYNCHRONISING: dict[str, tuple[str, dict[str, bool]]] = {
    r"fence\.proxy\.async(\.shared(::\w+)?|::generic\..*)?": ("plsim.commit_smem", {}),
    r"tcgen05\.wait::ld\.sync\.aligned": ("plsim.wait_tmem", {"stores": False}),
    r"tcgen05\.wait::st\.sync\.aligned": ("plsim.wait_tmem", {"stores": True}),
    r"tcgen05\.fence::before_thread_sync": ("plsim.tensor_fence", {"after": False}),
    r"tcgen05\.fence::after_thread_sync": ("plsim.tensor_fence", {"after": True}),
    r"griddepcontrol\.wait": ("plsim.wait_for_launches", {}),
    r"griddepcontrol\.launch_dependents": ("plsim.launch_dependents", {}),
}


def run(
    lanes: Lanes, effects: Effects, text: str, constraints: Sequence[str], inputs: Sequence[Item]
) -> list[Item]:
    """The outputs are $0 and so on, and the inputs follow them."""
    program, outputs = _Program(lanes, effects), sum(x.startswith("=") for x in constraints)
    for number, item in enumerate(inputs, outputs):
        program.registers[f"${number}"] = item
        if constraints[number:] and constraints[number].isdigit():  # it is tied to an output
            program.registers[f"${constraints[number]}"] = item
    for statement in re.sub(r"(?s)//[^\n]*|/\*.*?\*/", "", text).split(";"):
        if statement := program.within_braces(statement):
            program.execute(statement)
    return [program.read(f"${number}") for number in range(outputs)]


class _Program:
    def __init__(self, lanes: Lanes, effects: Effects) -> None:
        self.registers: dict[str, Item] = {}
        self._lanes, self._effects = lanes, effects
        self._statement = ""
        self._hidden: list[dict[str, Item | None]] = [{}]  # by the declarations of each scope
        threads = lanes.thread_ids.table
        for name, values in {"%laneid": threads % WARP_LANES, "%tid.x": threads}.items():
            self.registers[name] = Known.of(values, _WORD)

    def within_braces(self, statement: str) -> str:
        """Enters and leaves the scopes before a statement. Gives it, unless it only declares."""
        braces, statement = re.split(r"(?=[^{}\s])|$", statement, maxsplit=1)
        for brace in braces:
            if brace == "{":
                self._hidden.append({})
            for name, item in self._hidden.pop().items() if brace == "}" and self._hidden else ():
                self.registers.pop(name, None)
                self.registers.update({} if item is None else {name: item})
        if not statement.startswith(".reg"):
            return statement
        for name in re.findall(r"[\s,]([%\w]+)", statement) if self._hidden else ():
            self._hidden[-1][name] = self.registers.pop(name, None)
        return ""

    def _refuse(self) -> NoReturn:
        self._lanes.im.refuse(f"plsim has no model of the PTX instruction `{self._statement}`")

    def read(self, name: str, dtype: Any = None) -> Item:
        if name in self.registers:
            item = self.registers[name]
        elif re.fullmatch(r"-?(0|[1-9]\d*|0[xX][\da-fA-F]+|0b[01]+)", name):
            is_integer = dtype is None or dtype.kind == "i"
            item = Known.of(int(name, 0), dtype or _WORD) if is_integer else self._refuse()
        elif re.fullmatch(r"-?\d+\.\d*(e[-+]?\d+)?", name) and dtype == np.float32:
            item = self._lanes.im.constant(float(name), dtype)
        elif re.fullmatch(r"0[fF][\da-fA-F]{8}", name):
            item = Known.of(int(name[2:], 16), _WORD)
        else:
            self._refuse()
        return item if dtype is None else self._lanes.as_type(item, dtype)

    def execute(self, statement: str) -> None:
        self._statement = " ".join(statement.split())
        parts = _INSTRUCTION.fullmatch(self._statement) or self._refuse()
        negation, guard, name, rest = parts.groups()
        operands = re.findall(r"\{[^}]*\}|[^,\s]+", rest)
        flags = self.read(guard) if guard else Known.of(True, FLAG)
        if negation:
            flags = self._lanes.apply("arith.xori", [flags, Known.of(True, FLAG)], FLAG)
        if name.startswith(("bar", "fence", "tcgen05", "griddepcontrol")):
            with self._effects.only_in(flags):
                return self._synchronise(name, operands)
        if guard or not operands:
            self._refuse()
        self._write(operands[0], self._compute(name, operands[1:]), name)

    def _synchronise(self, name: str, operands: Sequence[str]) -> None:
        if barrier := re.fullmatch(r"bar(?:rier)?(?:\.cta)?\.(sync|arrive)(?:\.aligned)?", name):
            given = [*map(self.read, operands), Known.of(self._lanes.block_size, _WORD)][:2]
            return self._effects.synchronise(
                "plsim.named_barrier", given, waits=barrier[1] == "sync"
            )
        for pattern, (op, attributes) in _SYNCHRONISING.items():
            if re.fullmatch(pattern, name):
                return self._effects.synchronise(op, (), **attributes)
        if name != "bar.warp.sync":
            self._refuse()

    def _write(self, target: str, item: Item, instruction: str) -> None:
        names = re.findall(r"[^{},\s]+", target)
        if len(names) == 1:
            self.registers[names[0]] = item
            return
        if not instruction.startswith("mov.b"):
            self._refuse()
        parts = self._lanes.as_type(item, _integer(int(instruction[5:]) // len(names)))
        self.registers.update({x: self._lanes.rows(parts, n) for n, x in enumerate(names)})

    def _compute(self, name: str, operands: Sequence[str]) -> Item:
        operation, _, kind = name.rpartition(".")
        if name.startswith("cvt."):
            return self._converted(name, operands)
        if kind.removesuffix("x2") in _FLOATS:
            dtype = ir_text.dtype_named(kind.removesuffix("x2"))
            return self._of_floats(operation, [self.read(each, dtype) for each in operands])
        if not operands:
            self._refuse()
        if not re.fullmatch(r"[bus](16|32|64)", kind):
            self._refuse()
        dtype = _integer(int(kind[1:]))
        if operation == "mov":
            names = re.findall(r"[^{},\s]+", operands[0])
            parts = [self.read(each, _integer(bits_of(dtype) // len(names))) for each in names]
            return parts[0] if len(parts) == 1 else self._lanes.joined(parts)
        if operation in ("shl", "shr") and len(operands) == 2:
            return self._shift(operation, kind, self.read(operands[0], dtype), operands[1])
        items = [self.read(each, dtype) for each in operands]
        special: dict[str, tuple[int, Callable[..., Item]]] = {
            "not": (1, self._inverted),
            "prmt": (3, self._permuted),
            "lop3": (4, self._looked_up),
        }
        if operation in _INTEGER_OPS and len(items) == 2:
            return self._apply(_INTEGER_OPS[operation], items)
        if operation in ("min", "max") and len(items) == 2:
            return self._apply(f"{operation}{kind[0]}i", items)
        count, function = special.get(operation) or self._refuse()
        return function(*items) if len(items) == count else self._refuse()

    def _of_floats(self, operation: str, items: Sequence[Item]) -> Item:
        if operation in _FLOAT_OPS and len(items) == 2:
            return self._apply(_FLOAT_OPS[operation], items)
        if len(items) != 1 or operation not in ("mov", *_FLOAT_FUNCTIONS):
            self._refuse()
        if operation == "mov":
            return items[0]
        flags = ir_text.Verbatim("#arith.fastmath<afn>") if "approx" in operation else None
        return self._lanes.apply(_FLOAT_FUNCTIONS[operation], items, items[0].dtype, fastmath=flags)

    def _converted(self, name: str, operands: Sequence[str]) -> Item:
        """Between floats, to nearest. Of two operands, the first becomes the upper half."""
        types = "|".join(_CONVERTIBLE)
        parts = re.fullmatch(
            rf"cvt(?:\.rn)?(\.satfinite)?\.({types})(?:x2)?\.({types})(?:x2)?", name
        )
        if parts is None or not operands or bool(parts[1]) != parts[2].startswith("e"):
            self._refuse()
        target, source = (ir_text.dtype_named(_CONVERTIBLE[each]) for each in parts.groups()[1:])
        values = self._lanes.joined([self.read(each, source) for each in reversed(operands)])
        return convert(self._lanes.im, values, target)

    def _apply(self, name: str, operands: Sequence[Item]) -> Item:
        return self._lanes.apply(f"arith.{name}", operands, operands[-1].dtype)

    def _constant(self, item: Item) -> int:
        constant = item.constant if isinstance(item, Known) else None
        return self._refuse() if constant is None else constant

    def _shift(self, operation: str, kind: str, item: Item, by: str) -> Item:
        """PTX clamps the amount to the width."""
        name = "shli" if operation == "shl" else "shrsi" if kind[0] == "s" else "shrui"
        width, amount = bits_of(item.dtype), self.read(by, _WORD)
        last = Known.of(width - 1, _WORD)
        fits = self._lanes.apply("arith.cmpi", [amount, last], FLAG, predicate=7)
        clamped = self._lanes.resized(
            self._apply("select", [fits, amount, last]), item.dtype, False
        )
        shifted = self._apply(name, [item, clamped])
        if name == "shrsi" or (isinstance(fits, Known) and fits.constant == 1):
            return shifted
        return self._apply("select", [fits, shifted, Known.of(0, item.dtype)])

    def _inverted(self, item: Item) -> Item:
        return self._apply("xori", [item, Known.of(-1, item.dtype)])

    def _permuted(self, low: Item, high: Item, selectors: Item) -> Item:
        """Each nibble picks one of eight bytes, and its top bit asks for that byte's sign."""
        lanes, byte = self._lanes, _integer(8)
        source = lanes.as_type(lanes.joined([low, high]), byte)
        picked: list[Item] = []
        for position in range(4):
            nibble = self._constant(selectors) >> 4 * position
            row = lanes.rows(source, nibble & 7)
            picked.append(self._apply("shrsi", [row, Known.of(7, byte)]) if nibble & 8 else row)
        return lanes.joined(picked)

    def _looked_up(self, a: Item, b: Item, c: Item, table: Item) -> Item:
        """Bit 4a + 2b + c of the table gives each bit of the result."""
        choices = [(self._inverted(each), each) for each in (a, b, c)]
        result: Item = Known.of(0, a.dtype)
        for row in (row for row in range(8) if self._constant(table) >> row & 1):
            factors = [choice[row >> 2 - place & 1] for place, choice in enumerate(choices)]
            term = functools.reduce(lambda x, y: self._apply("andi", [x, y]), factors)
            result = self._apply("ori", [result, term])
        return result


def _integer(bits: int) -> Any:
    return ir_text.dtype_named(f"i{bits}")
