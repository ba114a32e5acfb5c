"""The report, in headless Chromium."""

import re
import runpy

import jax.numpy as jnp
import numpy as np
import pytest
from browser import CHROMIUM, Browser
from jax.experimental import pallas as pl
from jax.experimental.pallas import tpu as pltpu
from kernel_helpers import like, ramp
from subjects import EXAMPLES, lesson, traced

pytestmark = pytest.mark.skipif(not CHROMIUM, reason="needs Chromium: `make browser-packages`")


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    browser = Browser(tmp_path_factory.mktemp("profile"))
    yield browser
    browser.close()


@pytest.fixture
def show(browser, tmp_path):
    """Opens a simulation's report. The page may log no error, and fetch nothing."""
    path = tmp_path / "report.html"

    def show(simulation, why=(), **options):
        simulation.report(why=why).save(path)
        browser.open(path, **options)
        browser.evaluate("ready")
        return browser

    yield show
    assert browser.reported("Runtime.exceptionThrown") == browser.reported("Log.entryAdded") == []
    fetched = {x["request"]["url"] for x in browser.reported("Network.requestWillBeSent")}
    assert fetched <= {path.as_uri(), "data:,"}


def text(page, selector):
    return "\n".join(page.each(selector))


def current_line(page):
    return text(page, ".line.current .code").strip()


def go_to_line(page, part):
    [index] = [i for i, line in enumerate(page.each(".line .code")) if part in line]
    page.click(".line .code", index)


def drawn(page, mark, shape, figure=0):
    """Which elements the rectangles of one kind cover, in a picture of a whole buffer."""
    boxes = "[...node.querySelectorAll('rect.%s')].map((rect) => rect.getBBox())"
    boxes += ".map((box) => [box.x, box.y, box.width])"
    cells = np.array(page.each("figure:has(svg)", boxes % "m-t, rect.m-o, rect.m-m")[figure])
    tops, left = sorted(set(cells[:, 1])), cells[:, 0].min()
    width = ((cells[:, 0] + cells[:, 2]).max() - left) / shape[1]
    covered = np.zeros(shape, bool)
    for x, y, length in page.each("figure:has(svg)", boxes % mark)[figure]:
        covered[tops.index(y), round((x - left) / width) : round((x + length - left) / width)] = (
            True
        )
    return covered


def test_a_race_links_to_both_accesses_on_the_timeline(show):
    page = show(lesson("ring"))
    [finding] = lesson("ring").findings
    assert page.each("#timeline .device") == [f"device {i}" for i in range(4)]
    assert [len(page.each(x)) for x in (".flight", ".arrow", ".pin")] == [12, 24, 2]
    elements = re.search(r"`(.*)`(.*)", finding.message).expand(r"\1\2")
    for index, verb in enumerate(["write", "read"]):
        page.click(".place", index)
        assert text(page, "#step-who").startswith(finding.locations[index].who)
        assert f"will {verb} {elements}" in text(page, "figcaption")
        assert current_line(page) == "copy.start()"
    page.click("#events button")
    assert "the DMA lands" in text(page, "#events")
    assert f"reads {elements}" in text(page, "figcaption")


def test_it_opens_with_both_accesses_of_a_race_in_view(show):
    def kernel(x_ref, out_ref, spare, arrived):
        copy = pltpu.async_copy(x_ref, out_ref, arrived)

        @pl.loop(0, 150)
        def _(_):
            spare[...] = x_ref[...]
            spare[...] += 1

        out_ref[...] = spare[...]
        copy.wait()

    x = ramp(8, 128)
    scratch = [pltpu.VMEM(x.shape, x.dtype), pltpu.SemaphoreType.DMA]
    call = pl.pallas_call(kernel, like(x), scratch_shapes=scratch)
    page = show(traced("tpu-v5e", lambda: call(x)))
    [names], [whole] = (
        page.each(x, "node.getBoundingClientRect().right")[:1] for x in (".cover", "#timeline")
    )
    pins = page.each(".pin", "node.getBoundingClientRect().left")
    assert names < pins[0] < pins[1] < whole


def test_the_keyboard_alone_reaches_the_steps_and_the_values(show):
    page = show(lesson("ring"))

    def tab_to(selector):
        for _ in range(20):
            page.press("Tab")
            if page.evaluate(f"document.activeElement.matches('{selector}')"):
                return
        pytest.fail(f"Tab does not reach {selector}")

    tab_to(".place")
    page.press("Enter")
    first, who = text(page, "#step-title"), text(page, "#step-who")
    page.press("ArrowRight")
    assert (current_line(page), text(page, "#step-who")) == ("copy.wait_send()", who)
    tab_to("#timeline")
    page.press("ArrowLeft")
    assert text(page, "#step-title") == first
    page.press("Home")
    page.press("ArrowRight", shift=True)
    assert text(page, "#step-title") == "Step 1"
    for _ in range(3):
        page.press("ArrowDown")
    assert text(page, "#step-who").startswith("device 3")
    page.press("f")
    assert text(page, "#step-title") == first
    tab_to("figure > svg")
    page.press("ArrowRight", shift=True)
    assert page.each("figure:focus-within th")[1] == "8"


def test_a_stride_and_a_mask_are_drawn_to_the_element(show):
    page, (row, column) = show(lesson("masks")), np.indices((16, 128))
    go_to_line(page, "stride=2")
    np.testing.assert_array_equal(drawn(page, "m-t", row.shape, 1), row % 2 == 0)
    np.testing.assert_array_equal(drawn(page, "undefined", row.shape, 1), row % 2 == 1)
    go_to_line(page, "mask=")
    mask = (row % 2 == 1) & (column < 100)
    np.testing.assert_array_equal(drawn(page, "m-t", row.shape), mask)
    np.testing.assert_array_equal(drawn(page, "m-m", row.shape), ~mask)


def test_rows_that_share_words_are_joined(show):
    page = show(lesson("packing"))
    assert "joins 2 rows" in text(page, ".packing")
    assert page.each(".bracket", "node.getAttribute('d').split('M').length - 1") == [8]
    assert page.each("tr.ends-word", "node.cells[1].textContent") == ["2", "4"]


def test_a_swizzle_moves_the_chunks_of_each_row(show):
    page = show(lesson("wgmma"))
    chunks = np.array(page.each("figure:first-child .swizzle td"), int).reshape(8, 8)
    np.testing.assert_array_equal(chunks, np.bitwise_xor.outer(range(8), range(8)))
    a = np.maximum(np.random.default_rng(0).integers(-3, 4, (2, 64, 64))[0], 0)

    def lens():
        return np.array(page.each("figure:first-child .values td"), int).reshape(4, 6)

    np.testing.assert_array_equal(lens(), a[:4, :6])
    page.click("figure button")
    np.testing.assert_array_equal(lens(), [a[row, 8 * row :][:6] for row in range(4)])


def test_a_multimem_reduction_lists_its_inputs(show):
    page = show(lesson("multimem"))
    go_to_line(page, "multimem_load_reduce")
    rows = page.each(".reduction tr", "[node.cells[0].textContent, node.cells[3].textContent]")
    assert rows == [*([f"device {i}", str(2 * 10**i)] for i in range(4)), ["add", "2222"]]


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_it_follows_the_colour_scheme_and_fits_a_narrow_window(scheme, show):
    page = show(lesson("ring"), scheme=scheme, size=(420, 800))

    def is_light(colour):
        return (
            int(re.search(r"\d+", page.each("body", f"getComputedStyle(node).{colour}")[0])[0])
            > 127
        )

    assert (is_light("backgroundColor"), is_light("color")) == (scheme == "light", scheme == "dark")
    page.click("#theme")
    assert is_light("backgroundColor") == (scheme == "dark")
    assert page.evaluate("document.documentElement.scrollWidth") == 420


def test_names_and_source_stay_text(show, tmp_path):
    markup = "</script><i id=made>$data &amp; <!--"
    script = tmp_path / "<b id=made>é & ü.py"
    script.write_text(
        "import jax\nfrom jax.experimental import pallas as pl\n"
        f"def kernel(größe):  # {markup}\n"
        f"    pl.debug_check(größe[0, 0] == größe[0, 0], {markup!r})\n"
        "with pl.enable_debug_checks():\n"
        "    pl.pallas_call(kernel, jax.ShapeDtypeStruct((8, 128), 'float32'))()\n",
        encoding="utf-8",
    )
    page = show(traced("tpu-v5e", lambda: runpy.run_path(str(script))))
    assert page.each("#made") == []
    assert text(page, "#source-name") == script.name
    assert f"def kernel(größe):  # {markup}" in page.each(".line .code")
    assert f"a check failed: {markup}" in text(page, ".finding h2")
    assert "größe[0, 0]" in text(page, "figcaption")


def test_a_long_launch_keeps_its_finding_and_says_what_is_left_out(show):
    def kernel(x_ref, out_ref, arrived):
        out_ref[...] = x_ref[...]

        @pl.when(pl.program_id(0) == 60_000)
        def _():
            copy = pltpu.async_copy(x_ref, out_ref, arrived)
            out_ref[...] = jnp.zeros_like(out_ref)
            copy.wait()

    x, scratch = ramp(1, 128), [pltpu.SemaphoreType.DMA]
    call = pl.pallas_call(kernel, like(x), grid=(100_000,), scratch_shapes=scratch)
    page = show(traced("tpu-v5e", lambda: call(x)))
    counts = re.search(r"([\d,]+) of ([\d,]+) steps are left out", text(page, "#caveats")).groups()
    left_out, total = (int(count.replace(",", "")) for count in counts)
    assert (total > 200_000, total - left_out) == (True, 20_000)
    assert text(page, "#step-who").endswith("grid step (60000)")
    assert page.each(".values td")[0] == "0"
    page.click("#zoom-fit")
    assert len(page.each(".gap")) == 2
    assert len(page.each("#timeline *")) < 2000


def test_the_launch_with_a_finding_opens_first(show):
    def fine(out_ref):
        out_ref[...] = jnp.zeros_like(out_ref)

    def stuck(out_ref, never):
        pl.semaphore_wait(never)

    def script():
        tile, scratch = like(ramp(8, 128)), [pltpu.SemaphoreType.REGULAR]
        pl.pallas_call(fine, tile)()
        pl.pallas_call(stuck, tile, scratch_shapes=scratch)()

    page = show(traced("tpu-v5e", script))
    assert (text(page, "h1"), text(page, ".kind")) == ("stuck", "deadlock")
    assert "begins to wait for 1 on never" in text(page, "#events")
    page.evaluate("byId('launches').focus()")
    page.press("ArrowUp")
    assert (text(page, "h1"), text(page, ".kind")) == ("fine", "")


def test_it_shows_inside_a_notebook(browser, tmp_path):
    notebook = tmp_path / "notebook.html"
    inline = lesson("masks").report()._repr_html_()
    notebook.write_text(f"<meta charset=utf-8><h1>A notebook</h1>{inline}", encoding="utf-8")
    browser.open(notebook)
    assert browser.each("h1") == ["A notebook"]
    [frame] = browser.reported("Runtime.executionContextCreated")[-1:]
    code = "ready.then(() => document.querySelector('h1').textContent)"
    options = {"contextId": frame["context"]["id"], "awaitPromise": True}
    assert (
        browser.send("Runtime.evaluate", expression=code, **options)["result"]["value"]
        == "interleave"
    )


def test_why_and_the_counts_beside_the_source(show):
    script = str(EXAMPLES / "lessons/subnormal.py")
    page = show(traced("v6e", lambda: runpy.run_path(script), debug_nans=True), "out_ref[7, 3]")
    assert current_line(page).startswith("out_ref[...] = jnp.round")
    assert text(page, ".lineage h2") == "Why out_ref[7, 3] is nan"
    assert page.each(".link.marked span") == [
        "arith.divf(0, 0) gives nan",
        "arith.addf takes the subnormal 1e-45 for 0",
    ]
    page.click(".link.marked", 1)
    assert current_line(page).startswith("largest +=")
    assert text(page, ".line.current .work") == "8"
    page.evaluate("work.value = 'vector padding'; work.onchange()")
    assert text(page, ".line.current .work") == "99%"
