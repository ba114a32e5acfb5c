"""`pytest --plsim=CHIP` and `@pytest.mark.plsim`. It imports JAX only when one of them is used."""

from __future__ import annotations

import argparse
import contextlib
from collections.abc import Generator, Iterator
from typing import TYPE_CHECKING, Any

import pytest

from plsim.commands import flags
from plsim.errors import InternalError, KernelError, Unsupported
from plsim.pytest_plugin.summary import Summary
from plsim.simulation import Simulation, simulate

if TYPE_CHECKING:
    from plsim.pytest_plugin.golden_fixture import GoldenFixture

Hook = Generator[None, object, object]

_BLOCKS = pytest.StashKey[list[Simulation]]()
_TRACED = pytest.StashKey[Simulation]()
_SETTINGS = pytest.StashKey[dict[str, Any]]()


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("plsim", "simulating Pallas kernels")
    group.addoption("--plsim", metavar="CHIP", help="simulate every test's kernels on this chip")
    flags.add_flags(group.addoption, "--plsim-")
    group.addoption("--plsim-update", action="store_true", help="write the golden files anew")
    group.addoption(
        "--plsim-debug", action="store_true", help="open plsim's debugger on a test that fails"
    )
    group.addoption(
        "--plsim-require-launch", action="store_true", help="fail a run that launches no kernel"
    )


@pytest.fixture
def golden(request: pytest.FixtureRequest) -> GoldenFixture:
    """`with golden():` compares the launches inside it with the test's golden files."""
    from plsim.pytest_plugin.golden_fixture import GoldenFixture

    return GoldenFixture(request)


def _prepare_jax(options: argparse.Namespace) -> None:
    if options.plsim is None and options.plsim_devices is None:
        return
    try:
        flags.use_cpu_devices(options.plsim_devices)
    except RuntimeError as error:
        raise pytest.UsageError(f"--plsim-devices: JAX has started already: {error}") from None


def _begin(config: pytest.Config, options: argparse.Namespace) -> None:
    """Opens a block that lasts until collection ends, for what a conftest.py asks or imports."""
    _prepare_jax(options)
    if _BLOCKS in config.stash:
        return
    ours = config.stash[_BLOCKS] = []
    config.pluginmanager.register(Summary(config, bool(options.plsim)), "plsim-summary")
    if options.plsim is not None:
        try:
            settings = flags.given_settings(options)
            simulate(options.plsim, **settings)
        except ValueError as error:
            raise pytest.UsageError(f"plsim: {error}") from None
        settings["replay"] = None
        ours.append(simulate(options.plsim, **settings).__enter__())
        config.add_cleanup(lambda: _closing(ours).close())  # if it never comes to collection


def pytest_load_initial_conftests(early_config: pytest.Config) -> None:
    _begin(early_config, early_config.known_args_namespace)


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line(
        "markers", "plsim(chip, **settings): simulate this test's kernels, as plsim.simulate does"
    )
    if config.option.plsim_debug and getattr(config.option, "numprocesses", None):
        raise pytest.UsageError("--plsim-debug needs a terminal, which pytest-xdist's workers lack")
    _begin(config, config.option)  # again, so that --plsim-devices outranks a conftest.py


def pytest_report_header(config: pytest.Config) -> list[str]:
    return [] if config.option.plsim is None else [f"plsim: simulating {config.option.plsim}"]


def _settings_of(item: pytest.Item) -> dict[str, Any] | None:
    """The nearest marker outranks those further out, and the flags; `warn` rules add up."""
    options = item.config.option
    markers = list(item.iter_markers("plsim"))
    if not markers and options.plsim is None:
        return None
    settings = {"chip": options.plsim, "warn": [], **flags.given_settings(options)}
    for marker in reversed(markers):
        if len(marker.args) > 1:
            raise ValueError("pytest.mark.plsim takes one chip, and its settings by name")
        warn = marker.kwargs.get("warn", ())
        rules = [*settings["warn"], *([warn] if isinstance(warn, str) else warn)]
        settings |= {**dict(zip(["chip"], marker.args, strict=False)), **marker.kwargs}
        settings["warn"] = rules
    if settings["chip"] is None:
        raise ValueError("pytest.mark.plsim needs a chip, as its argument or from --plsim")
    return settings


@contextlib.contextmanager
def _simulating(
    config: pytest.Config, settings: dict[str, Any] | None, *, insist: bool = False
) -> Iterator[None]:
    """A block around one phase, so that pytest blames that phase for what the block raises.

    A fixture may hold a block of its own open across phases. Then that one gets the launches,
    unless the caller insists, and the block around it stays open for as long.
    """
    __tracebackhide__ = True
    ours = config.stash[_BLOCKS]
    if settings is not None and (insist or Simulation._open == ours):
        ours.append(simulate(**settings).__enter__())
    with contextlib.ExitStack() as blocks:
        try:
            yield
        finally:
            blocks.push(_closing(ours))


def _closing(ours: list[Simulation]) -> contextlib.ExitStack[bool | None]:
    """Takes those of our blocks that have no one else's open inside them."""
    first = len(ours)
    while first > 0 and Simulation._open[first - 1 - len(ours)] is ours[first - 1]:
        first -= 1
    blocks = contextlib.ExitStack()
    for block in ours[first:]:
        blocks.push(block)
    del ours[first:]
    return blocks


def _without_replay(settings: dict[str, Any] | None) -> dict[str, Any] | None:
    """A replay must fit a launch of its block, and is meant for the test's body."""
    return settings and {**settings, "replay": None}


@pytest.hookimpl(wrapper=True)
def pytest_collection(session: pytest.Session) -> Hook:
    options = session.config.option
    if options.plsim is None:
        return (yield)
    settings = {"chip": options.plsim, **flags.given_settings(options)}
    try:
        with _simulating(session.config, _without_replay(settings)):
            return (yield)
    except (KernelError, Unsupported, InternalError) as error:
        message = f"plsim, while collecting tests:\n{error}"
        if not hasattr(session.config, "workerinput"):
            pytest.exit(message, pytest.ExitCode.TESTS_FAILED)
        # pytest-xdist would take a worker's exit for a crash, and show no reason.
        report = pytest.CollectReport("plsim", "failed", message, [])
        session.config.hook.pytest_collectreport(report=report)
        return True


@pytest.hookimpl(wrapper=True)
def pytest_runtest_setup(item: pytest.Item) -> Hook:
    __tracebackhide__ = True
    if (settings := _settings_of(item)) is None:
        return (yield)
    simulate(**settings)  # bad settings must not stop the teardown too
    with _simulating(item.config, _without_replay(settings)):
        item.stash[_SETTINGS] = settings
        return (yield)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item: pytest.Item) -> Hook:
    __tracebackhide__ = True
    if _SETTINGS not in item.stash:
        return (yield)
    is_marked = item.get_closest_marker("plsim") is not None
    settings = item.stash[_SETTINGS] | ({"trace": True} if item.config.option.plsim_debug else {})
    try:
        with _simulating(item.config, settings, insist=is_marked):
            if item.config.option.plsim_debug and Simulation._open[-1]._trace:
                item.stash[_TRACED] = Simulation._open[-1]
            return (yield)
    except (KernelError, Unsupported, InternalError) as error:
        # pytest would show what a unittest case caught instead: XLA's word that a kernel stopped.
        vars(item).pop("_excinfo", None)
        raise error.with_traceback(None) from error.__cause__


def pytest_exception_interact(node: pytest.Item | pytest.Collector, report: Any) -> None:
    block = node.stash.get(_TRACED, None)
    if block is None or report.when != "call" or not block.tracing().launches:
        return
    plugins = node.config.pluginmanager
    capture: Any = plugins.get_plugin("capturemanager")
    with contextlib.ExitStack() as stack:
        if capture is not None:
            capture.suspend(in_=True)
            stack.callback(capture.resume)
        print(f"\n{report.longreprtext}\n")
        block.debug()


@pytest.hookimpl(wrapper=True)
def pytest_runtest_teardown(item: pytest.Item) -> Hook:
    __tracebackhide__ = True
    if _TRACED in item.stash:
        del item.stash[_TRACED]  # it holds the inputs of every launch
    with _simulating(item.config, _without_replay(item.stash.get(_SETTINGS, None))):
        return (yield)
