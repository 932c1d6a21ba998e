"""The page of `gfpp run --web`, in Chromium, on the voyage of `steamer`."""

import contextlib
import http.client
import re
import shutil

import cv2
import numpy as np
import pytest
from playwright.sync_api import expect, sync_playwright

from gaussianfusion.converters.raw import read_raw
from gaussianfusion.outputs import live_page
from gaussianfusion.pipeline.finders import finder_for
from gaussianfusion.pipeline.publishing import RunSettings
from gaussianfusion.pipeline.running import run_recording
from steamer import ASTERN, START, TANKER, add_camera, at, globe, voyage, white_box

HOSTILE = "<img src=x onerror=document.title=1>"
LOCAL = "127.0.0.1", 0


@pytest.fixture(scope="module")
def situations(tmp_path_factory):
    """By the whole second. The camera is silent from 20 to 40 s."""
    folder, shown = voyage(tmp_path_factory.mktemp("page") / "boat"), {}
    add_camera(folder, "silent")
    rows = [
        "{},7,{},{},{}".format(START + t, *globe(at(ASTERN, t)), HOSTILE) for t in range(0, 60, 5)
    ]
    (folder / "ais.csv").write_text("\n".join(["time,mmsi,latitude,longitude,name", *rows]))
    recording = read_raw(folder, with_camera=True)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(
            live_page.PageServer,
            "show",
            lambda _, s: shown.update({int(s.line["time"] - START): s}),
        )
        run_recording(recording, finder_for(white_box, recording), RunSettings(web=LOCAL))
    return shown


def pixels(page, selector):
    return cv2.imdecode(np.frombuffer(page.locator(selector).screenshot(), np.uint8), 1)


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs chromium on the PATH")
@pytest.mark.parametrize("size", [(1440, 900), (768, 1024)], ids=["desktop", "tablet"])
def test_the_page_in_chromium(situations, size, tmp_path):
    with sync_playwright() as playwright, contextlib.ExitStack() as stack:
        server = stack.enter_context(live_page.serve_page(LOCAL, live=False))
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page, requests, errors = (
            browser.new_page(viewport=dict(zip(("width", "height"), size))),
            [],
            [],
        )
        page.on("request", lambda request: requests.append(request.url))
        page.on("pageerror", lambda error: errors.append(error))
        address = f"http://127.0.0.1:{server.server_port}/"
        page.goto(address)
        expect(page.locator("#stale")).to_contain_text("Waiting")

        def show(second):
            server.show(situations[second])

        show(58)
        expect(page.locator("#tracks tr")).to_have_count(4)
        expect(page.locator("#tracks tr").first).to_have_class("alarm")
        expect(page.locator("#alarms")).to_contain_text("will pass at")
        expect(page.locator("#tracks")).to_contain_text(HOSTILE)
        expect(page.locator("#camera")).to_be_visible()
        assert page.evaluate("[document.body.scrollWidth, document.body.scrollHeight]") == list(
            size
        )
        assert page.evaluate("lists.scrollWidth <= lists.clientWidth")
        show(58)
        page.screenshot(path=tmp_path / "day.png")

        # The tanker's echo runs east and west. Its western end must be where it lies from us.
        radar, end = pixels(page, "#radar"), TANKER[0] - 150j - 5 * 58
        scale = (min(radar.shape[:2]) / 2 - 8) / (1.5 * 1852)
        row, column = np.rint(
            np.array(radar.shape[:2]) / 2 + scale * np.array([-end.real, end.imag])
        )
        blue, _, red = radar[int(row) - 2 : int(row) + 3, int(column)].astype(int).T
        assert (red - blue).max() > 80

        show(58)
        page.click("#night")
        page.screenshot(path=tmp_path / "night.png")
        assert pixels(page, "body").mean() < 20 and pixels(page, "#camera")[..., 0].max() < 60
        show(30)
        expect(page.locator("#sensors .failed")).to_have_text("camera: silent")
        expect(page.locator("#camera")).to_be_hidden()
        stack.close()
        expect(page.locator("#stale")).to_contain_text("NO DATA")
        expect(page.locator("#tracks tr")).to_have_count(0)
        assert page.title() == "GaussianFusion++" and not errors
        assert all(re.match(f"{address}|data:", url) for url in requests)


def test_the_server_gives_only_its_page_and_only_under_its_own_name():
    with live_page.serve_page(LOCAL, live=True) as server:

        def status(path, host):
            link = http.client.HTTPConnection(*server.server_address)
            link.request("GET", path, headers=dict(Host=host))
            return link.getresponse().status

        assert status("/", "localhost:8080") == status("/state.json", "192.168.1.4") == 200
        assert (status("/../live_page.py", "localhost"), status("/", "example.com")) == (404, 403)
