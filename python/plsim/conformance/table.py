"""The results of a suite, as Markdown."""

from __future__ import annotations

import collections
from collections.abc import Iterable, Sequence

from plsim.conformance.results import Result, Results
from plsim.conformance.suite import Run, Suite, Verdict

_COLUMNS = ("tests", "tried", "skip", "left out", "pass", "of them, no launch", "fail")


def verdict_on(result: Result, suite: Suite) -> Verdict | None:
    test = f"{result.file}::{result.test}"
    return next((each for each in suite.verdicts if each.fits(test, result.message)), None)


def without_verdict(suite: Suite, results: Results) -> list[Result]:
    failures = (each for run in suite.runs for each in results.of(run) if each.is_failure)
    return [failure for failure in failures if verdict_on(failure, suite) is None]


def _counts(run: Run, suite: Suite, results: Results) -> collections.Counter[str]:
    selection = results.selection(run)
    counts = collections.Counter(tests=selection.collected if selection else 0)
    for result in results.of(run):
        counts["tried"] += 1
        if result.is_failure:
            verdict = verdict_on(result, suite)
            counts["left out" if verdict and verdict.left_out else "fail"] += 1
        elif result.outcome == "skipped":
            counts["skip"] += 1
        else:
            counts["pass"] += 1
            counts["of them, no launch"] += result.launches == 0
    return counts


def _cells(counts: collections.Counter[str]) -> list[str]:
    ran = counts["pass"] + counts["fail"]
    # Rounded down, so that a failure never shows as 100 %.
    rate = f"{counts['pass'] * 1000 // ran / 10:.1f} %" if ran else ""
    return [*(f"{counts[column]:,}" for column in _COLUMNS), rate]


def _markdown(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    def line(cells: Sequence[str]) -> str:
        return "| " + " | ".join(cell.replace("|", "\\|") for cell in cells) + " |\n"

    return line(header) + "|---" * len(header) + "|\n" + "".join(map(line, rows))


def _shortened(files: Sequence[str]) -> list[str]:
    """Without the folders that all have in common."""
    parts = [file.split("/") for file in files]
    while all(len(each) > 1 and each[0] == parts[0][0] for each in parts):
        parts = [each[1:] for each in parts]
    return ["/".join(each) for each in parts]


def tables(suite: Suite, results: Results) -> str:
    """One row for each run; then, if any test failed, one for each cause."""
    counts = [_counts(run, suite, results) for run in suite.runs]
    files = _shortened([run.file for run in suite.runs])
    rows = [
        [f"`{file}`", run.chip + (f" x {run.devices}" if run.devices > 1 else ""), *_cells(each)]
        for file, run, each in zip(files, suite.runs, counts, strict=True)
    ]
    rows.append(["**all**", "", *_cells(sum(counts, collections.Counter()))])
    text = _markdown(["file", "chip", *_COLUMNS, "pass rate"], rows)

    failures = (each for run in suite.runs for each in results.of(run) if each.is_failure)
    verdicts = (verdict_on(failure, suite) for failure in failures)
    causes = collections.Counter(each.cause if each else "No verdict yet." for each in verdicts)
    if causes:
        by_cause = [[f"{count:,}", cause] for cause, count in causes.most_common()]
        text += "\n" + _markdown(["tests", "why they fail or are left out"], by_cause)
    return text
