"""Names what has moved when JAX changes. The uses are read from plsim's source, not listed here."""

import ast
import inspect
import re
import types
from pathlib import Path

import jax
import pytest

import plsim
from plsim._jax import private

PACKAGE = Path(plsim.__file__).parent
FRONT_END = PACKAGE / "_jax"
ADDED_BY_PLSIM = {"AbstractDevice.compute_capability", "Device.coords", "Device.core_on_chip"}


def dotted(node):
    """["a", "b"] for `a.b`, and for `set_attribute(patches, a, "b", ...)`."""
    match node:
        case ast.Name(name):
            return [name]
        case ast.Attribute(owner, name) | ast.Call(
            ast.Name("set_attribute"), [_, owner, ast.Constant(name), _]
        ):
            return dotted(owner) and [*dotted(owner), name]
    return []


def private_uses(source):
    """Each dotted name that starts with an import from private.py, and its first line."""
    nodes = list(ast.walk(ast.parse(source)))
    imported = {
        alias.name
        for node in nodes
        if isinstance(node, ast.ImportFrom) and node.module == private.__name__
        for alias in node.names
    }
    uses = {}
    for node in nodes:
        if (names := dotted(node)) and names[0] in imported:
            uses.setdefault(tuple(names), node.lineno)
    return uses


def missing(source):
    """Follows each name through modules and classes. A class's properties are not evaluated."""
    lost = {}
    for names, line in private_uses(source).items():
        owner = private
        for name in names:
            if not isinstance(owner, type | types.ModuleType):
                break
            look_up = inspect.getattr_static if isinstance(owner, type) else getattr
            try:
                owner = look_up(owner, name)
            except AttributeError:
                lost[f"{owner.__name__}.{name}"] = line
                break
    return lost


def test_jax_has_each_private_name_that_plsim_uses():
    sources = {path: path.read_text("utf-8") for path in sorted(FRONT_END.rglob("*.py"))}
    assert any(map(private_uses, sources.values()))
    moved = [
        f"{name}, used at {path.relative_to(PACKAGE)}:{line}"
        for path, source in sources.items()
        for name, line in missing(source).items()
        if name not in ADDED_BY_PLSIM
    ]
    assert not moved, "\n".join([f"JAX {jax.__version__} does not have:", *moved])


def test_a_name_that_has_moved_is_found():
    source = (
        "from plsim._jax.private import core, mlir\n"
        "core.Literal, core.Moved.attribute, other.Moved\n"
        "set_attribute(patches, mlir.TokenSet, 'moved', None)\n"
    )
    assert missing(source) == {"jax._src.core.Moved": 2, "TokenSet.moved": 3}


def test_a_module_that_has_moved_is_named():
    with pytest.raises(
        ImportError, match=rf"needs jax\._src\.moved\.on, which JAX {jax.__version__}"
    ):
        private._module("jax._src.moved.on")


def test_a_module_that_lacks_a_dependency_is_not_taken_for_one_that_moved(tmp_path, monkeypatch):
    (tmp_path / "needy.py").write_text("import not_installed")
    monkeypatch.syspath_prepend(tmp_path)
    with pytest.raises(ModuleNotFoundError, match="not_installed"):
        private._module("needy")


@pytest.mark.parametrize(
    ("file", "variable", "function"),
    [
        ("tpu.py", "options", lambda: private.mosaic.lower_module_to_custom_call),
        ("gpu/launch.py", "lowered", lambda: private.gpu_lowering.lower_jaxpr_to_module),
    ],
    ids=["tpu", "gpu"],
)
def test_the_lowerings_take_the_arguments_that_plsim_overhears(file, variable, function):
    read = set(re.findall(rf'{variable}\["(\w+)"\]', (FRONT_END / file).read_text("utf-8")))
    assert read
    assert read - set(inspect.signature(function()).parameters) == set()


def test_only_the_front_end_touches_private_modules():
    outside = [
        str(path.relative_to(PACKAGE))
        for path in PACKAGE.rglob("*.py")
        if FRONT_END not in path.parents
        and re.search(r"jax\._src|jaxlib\.|_jax\.private", path.read_text("utf-8"))
    ]
    assert outside == []
