"""The report in a real browser, opened from disk."""

import io
import re
import shutil
from contextlib import contextmanager

import numpy as np
import PIL.Image
import pytest
from patients import STROKE, analysed, simulated, varied
from playwright.sync_api import expect, sync_playwright

from tissuefate import prepare_study
from tissuefate.image import Grid, Mask
from tissuefate.io.images import write_series
from tissuefate.report.patient import COLOURS
from tissuefate.report.slices import lesion_slices, slice_numbers

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
pytestmark = pytest.mark.skipif(not CHROMIUM, reason="Chromium isn't installed")


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM)


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    folder = tmp_path_factory.mktemp("patient")
    analysed(STROKE).save(folder)
    return folder / "report.html"


@contextmanager
def opened(browser, path, before="", width=1200, **device):
    """The page. Any error, dialog or request beyond the disk fails the test."""
    page, faults = browser.new_page(viewport={"width": width, "height": 800}, **device), []
    page.on("console", lambda message: message.type == "error" and faults.append(message.text))
    page.on("pageerror", faults.append)
    page.on("dialog", faults.append)
    page.on(
        "request", lambda request: request.url.startswith(("file:", "data:", "blob:")) or faults.append(request.url)
    )
    page.add_init_script(before)
    page.goto(path.as_uri())
    yield page
    page.close()
    assert not faults


def screen(page):
    page.wait_for_selector("#viewer[data-ready]", timeout=90_000)
    return np.asarray(PIL.Image.open(io.BytesIO(page.locator("#viewer-canvas").screenshot())).convert("RGB")).astype(
        int
    )


def where(picture, region):
    return np.argwhere(np.abs(picture - COLOURS[region]).max(axis=-1) < 12)


def test_a_left_lesion_is_beside_the_l_and_the_controls_work(browser, report):
    result = analysed(STROKE)
    with opened(browser, report) as page:
        first = screen(page)
        canvas, label = page.locator("#viewer-canvas").bounding_box(), page.locator("#viewer-left")
        assert label.inner_text() == "L"
        assert label.bounding_box()["x"] > canvas["x"] + 0.9 * canvas["width"]
        assert where(first, "penumbra")[:, 1].min() > canvas["width"] / 2

        y, x = where(first, "core").mean(axis=0)
        page.mouse.move(canvas["x"] + x, canvas["y"] + y)
        values, number = page.inner_text("#viewer-values"), int(page.inner_text("#viewer-number"))
        in_core = result.working_maps.cbf.values[number - 1][result.regions.core.values[number - 1]]
        assert re.search(r"Region\s+core", values)
        assert in_core.min() - 0.5 <= float(re.search(r"CBF\s+([\d.]+) mL", values)[1]) <= in_core.max() + 0.5

        page.mouse.click(canvas["x"] + x, canvas["y"] + y)
        first = screen(page)
        page.mouse.wheel(0, 100)
        expect(page.locator("#viewer-number")).to_have_text(str(number - 1))
        assert (screen(page) != first).any()
        page.keyboard.press("PageUp")
        assert (screen(page) == first).all()
        page.uncheck("#viewer-core")
        assert not where(screen(page), "core").size
        plain = screen(page)
        page.check("#viewer-p_core")
        assert np.argwhere((screen(page) != plain).any(axis=-1))[:, 1].mean() > canvas["width"] / 2
        page.select_option("#viewer-layer", "tmax")
        assert "12 s" in page.inner_text("#viewer-scale")
        left, right = (half.sum() for half in np.array_split(screen(page), 2, axis=1))
        assert right > 1.2 * left

        page.emulate_media(media="print")
        assert page.is_hidden("#viewer")


def test_the_front_of_the_head_is_at_the_top(browser, tmp_path):
    analysed(varied(lesion={"centre_mm": (40, 30, 8), "radius_mm": 26.0})).save(tmp_path)
    with opened(browser, tmp_path / "report.html") as page:
        picture = screen(page)
        assert where(picture, "penumbra")[:, 0].mean() < 0.42 * len(picture)


def test_without_a_canvas_a_line_says_so_and_the_static_figures_stay(browser, report):
    with opened(browser, report, "HTMLCanvasElement.prototype.getContext = () => null") as page:
        assert page.is_hidden("#viewer")
        assert page.is_visible("#viewer-missing")
        assert page.evaluate("[...document.images].filter(image => image.naturalWidth > 100).length") >= 8


def test_a_study_keeps_an_id_as_text(browser, tmp_path):
    name = "<script>alert(1)</script>"
    write_series(simulated(STROKE)[0].series, tmp_path / "scan.nii")
    (tmp_path / "cohort.csv").write_text(f"patient,perfusion\n{name},scan.nii\n")
    prepare_study(tmp_path / "cohort.csv", tmp_path / "study")
    (own,) = (tmp_path / "study" / "patients").glob("*/report.html")
    with opened(browser, tmp_path / "study" / "report.html") as page:
        assert name in page.inner_text("table.patients")
        page.fill(".filters input", "nobody")
        assert page.inner_text(".filters output") == "0 of 1 shown"
    with opened(browser, own) as page:
        assert where(screen(page), "core").size


def test_the_page_keeps_the_wheel_until_a_click_and_a_trackpad_moves_gently(browser, report):
    with opened(browser, report) as page:
        screen(page)
        page.hover("#viewer-canvas")
        first, top = int(page.inner_text("#viewer-number")), page.evaluate("scrollY")
        page.mouse.wheel(0, 60)
        page.wait_for_timeout(500)
        assert page.evaluate("scrollY") > top
        page.click("#viewer-canvas")
        for _ in range(16):
            page.mouse.wheel(0, 4)
        expect(page.locator("#viewer-number")).to_have_text(str(first - 1))
        page.click("#viewer-reset")
        assert int(page.inner_text("#viewer-number")) == first


def test_on_a_phone_everything_is_large_enough_and_a_tap_or_a_key_reads_a_value(browser, report):
    with opened(browser, report, width=390, has_touch=True) as page:
        plain = screen(page)
        assert plain.shape[1] > 350
        assert page.evaluate("Math.min(...[...document.querySelectorAll('.panels img')].map(i => i.width))") > 110
        assert page.evaluate("document.documentElement.scrollWidth") <= 390
        y, x = where(plain, "core").mean(axis=0)
        page.tap("#viewer-canvas", position={"x": x, "y": y})
        assert re.search(r"Region\s+core", page.inner_text("#viewer-values"))
        assert (screen(page)[int(y) - 9 : int(y) + 9, int(x) - 9 : int(x) + 9].min(axis=-1) > 240).any()
        for _ in range(4):
            page.press("#viewer-canvas", "Shift+ArrowLeft")
        assert re.search(r"CT\s+\d+ HU", values := page.inner_text("#viewer-values"))
        assert "core" not in values.rpartition("Region")[2]


def test_slices_are_numbered_as_the_source_stores_them():
    axial = Grid.upright((5, 8, 8), (1, 1, 1))
    top_down = Grid(axial.shape, axial.affine @ [[-1, 0, 0, 4], [0, 1, 0, 0], [0, 0, 1, 0], [0, 0, 0, 1]])
    assert slice_numbers(top_down, axial) == ["5", "4", "3", "2", "1"]
    assert slice_numbers(axial, axial.binned((2, 2, 2))) == ["1-2", "3-4", "5"]


def test_strips_follow_a_thin_lesion():
    brain = ~Mask.empty(Grid.upright((40, 4, 4), (3, 1, 1)))
    lesion = Mask.empty(brain.grid)
    lesion.values[30:34] = True
    assert lesion_slices(lesion, brain) == list(range(28, 36))
