"""Runs the Python tests of threads, the FFI and golden files on a sanitized extension.

python tools/sanitize_python.py BUILD [PYTEST_ARGS ...]
"""

from __future__ import annotations

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

_ROOT = Path(__file__).parents[1]
_TESTS = [
    "test_threads.py",
    "test_staged_arrays.py",
    "tpu/test_communication.py",
    "gpu/test_across_devices.py",
    "golden/test_golden_format.py",
    "golden/test_golden_comparison.py",
]
_OPTIONS = {
    "ASAN_OPTIONS": "detect_leaks=0",  # Python and XLA keep memory until the process ends
    "TSAN_OPTIONS": f"halt_on_error=1 suppressions='{_ROOT}/tools/tsan-suppressions.txt'",
}
# Imported first, so that pytest finds this copy of the package whatever is installed.
_START = """
import importlib.machinery, sys, pytest
sys.meta_path.insert(0, importlib.machinery.PathFinder)
from plsim import _core
assert _core.__file__.startswith(sys.argv[1]), _core.__file__
sys.exit(pytest.main(sys.argv[2:]))
"""


def main(build: Path, pytest_arguments: list[str]) -> int:
    [extension] = (build / "python").glob("_core.*.so")
    package = build / "package" / "plsim"
    shutil.rmtree(package, ignore_errors=True)
    shutil.copytree(_ROOT / "python/plsim", package, ignore=shutil.ignore_patterns("*.so"))
    shutil.copy(extension, package)
    # Python itself has neither the sanitizer's runtime nor the C++ library that it intercepts.
    linked = subprocess.check_output(["ldd", extension], text=True)
    preloaded = [
        re.findall(rf"=> (\S*/{name}\.so\S*)", linked)[0] for name in ("lib[at]san", r"libstdc\+\+")
    ]
    paths = {"LD_PRELOAD": " ".join(preloaded), "PYTHONPATH": str(package.parent)}
    tests = pytest_arguments or [str(_ROOT / "tests/python" / name) for name in _TESTS]
    command = [sys.executable, "-c", _START, str(package), "--quiet", "--capture=sys", *tests]
    return subprocess.call(command, env=os.environ | _OPTIONS | paths)


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1]).absolute(), sys.argv[2:]))
