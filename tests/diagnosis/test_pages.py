"""The report and preview pages, in a real browser."""

import shutil
import subprocess
import sys
import time

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import sync_playwright

import headrace as hr
from headrace import Dataset

pytestmark = pytest.mark.browser

MARKUP = "<img src=x onerror=alert(1)>&amp;\"'<b>"


@pytest.fixture(scope="module")
def browser():
    chromium = shutil.which("chromium")
    if chromium is None:
        pytest.skip("chromium is not installed")
    with sync_playwright() as playwright:
        offline = ["--host-resolver-rules=MAP * ~NOTFOUND", "--disable-quic"]
        yield playwright.chromium.launch(executable_path=chromium, args=offline)


@pytest.fixture
def show(browser, tmp_path):
    """Opens a page, checking that it fetches nothing, fits a phone and has no stray markup."""

    def show(html):
        path, requests = tmp_path / "page.html", []
        path.write_text(html, encoding="utf-8")
        page = browser.new_page(viewport={"width": 360, "height": 700})
        page.on("request", lambda request: requests.append(request.url))
        page.goto(path.as_uri())
        assert [url for url in requests if not url.startswith("data:")] == [path.as_uri()]
        assert page.evaluate("document.documentElement.scrollWidth") <= 360
        assert page.locator("script, [onerror]").count() == 0
        assert page.evaluate("[...document.images].every(image => image.naturalWidth > 0)")
        return page

    return show


def test_the_report_shows_the_plan_and_keeps_names_as_text(show):
    def slow(x):
        time.sleep(0.002)
        return x

    slow.__name__ = MARKUP
    source = Dataset.range(1000)
    report = Dataset.zip(source.map(slow), source).batch(4).profile(0.2, step=0.001)
    for html in (report.to_html(), f"<meta charset=utf-8>{report._repr_html_()}"):
        page = show(html)
        assert page.inner_text(".verdict") == report.to_dict()["verdict"]
        assert page.inner_text(".slowest code") == f"map({MARKUP})"
        assert page.locator(".step code").all_inner_texts()[2:5] == ["range", "zip", "batch"]
        assert page.locator(".lane rect.python").count() > 0
        assert page.locator(".advice").count() == len(report.to_dict()["advice"]) > 0


def test_masks_and_boxes_lie_on_their_image(show):
    mask = np.zeros((40, 80), np.uint8)
    mask[10:30, 20:60] = 1
    example = {
        "image": np.zeros((40, 80, 3), np.float32),
        "mask": mask,
        "boxes": np.array([[20, 10, 40, 20]], np.float32),
        "label": 1,
    }
    dataset = Dataset.from_tensors(example).repeat(5).batch(2)
    page = show(dataset.preview(3, ["cat", MARKUP], box_format="xywh").to_html())
    assert page.locator("figure").count() == 3
    assert page.inner_text("figcaption") == f"label {MARKUP} (1)"
    image, tint, box = (page.locator(s).first.bounding_box() for s in ("img", ".mask", "rect"))
    assert tint == pytest.approx(image, abs=1)
    assert box["x"] - image["x"] == pytest.approx(image["width"] / 4, abs=5)
    assert box["height"] == pytest.approx(image["height"] / 2, abs=10)


def test_a_table_keeps_keys_and_cells_as_text(show):
    page = show(Dataset.from_tensor_slices({MARKUP: [MARKUP, "x" * 5000]}).preview().to_html())
    assert page.locator("th").last.inner_text() == MARKUP
    assert page.locator("table").last.locator("td").first.inner_text() == MARKUP


def test_view_shows_an_image_folder_and_records(show, tmp_path):
    folder = tmp_path / "photos" / MARKUP
    folder.mkdir(parents=True)
    Image.new("RGB", (30, 20), "red").save(folder / "a.png")
    with hr.io.TFRecordWriter(tmp_path / "a.tfrecord") as writer:
        writer.write({"image": (folder / "a.png").read_bytes(), "name": MARKUP})
    for files in ("photos", "a.tfrecord"):
        command = [sys.executable, "-m", "headrace", "view", files, "--output", "view.html"]
        subprocess.run(command, cwd=tmp_path, check=True, capture_output=True)
        page = show((tmp_path / "view.html").read_text(encoding="utf-8"))
        assert page.evaluate("[...document.images].map(image => image.naturalWidth)") == [30]
        assert "<img src=x onerror=alert(1)>" in page.inner_text("figcaption")
