"""The report and the playground in headless Chromium."""

import shutil
import socket
import subprocess
import sys
import time

import pytest
from playwright.sync_api import expect, sync_playwright

pytestmark = pytest.mark.slow


@pytest.fixture
def page():
    chromium = shutil.which("chromium") or shutil.which("google-chrome") or pytest.skip("Chromium is not installed")
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=chromium).new_page(viewport={"width": 1280, "height": 800})
        page.requests, page.errors = [], []
        page.on("request", lambda request: page.requests.append(request.url))
        page.on("console", lambda message: message.type == "error" and page.errors.append(message.text))
        page.on("pageerror", page.errors.append)
        yield page


def test_a_report_renders_with_no_request_and_no_error(page, go_no_go, tmp_path):
    page.goto(report := go_no_go.save(tmp_path).as_uri())
    assert ([url for url in page.requests if not url.startswith("data:")], page.errors) == ([report], [])
    widths = page.eval_on_selector_all("img", "images => images.map(image => image.naturalWidth)")
    assert len(widths) >= 8
    assert all(widths)
    for words in ("no-go", "Does the decision rest on the prior?", "How far is that optimum from the posterior?"):
        expect(page.get_by_text(words).first).to_be_in_viewport()


@pytest.fixture
def playground():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    server = subprocess.Popen(
        [sys.executable, "-m", "ppl_models", "playground", "--port", str(port), "--no-browser"],
        stdin=subprocess.DEVNULL,
    )
    for _ in range(300):
        with socket.socket() as probe:
            if probe.connect_ex(("127.0.0.1", port)) == 0:
                break
        time.sleep(0.2)
    yield port
    server.kill()


def test_the_playground_refits_when_a_slider_moves(page, playground):
    with socket.socket() as probe:  # another loopback address reaches only a server that listens everywhere
        assert probe.connect_ex(("127.0.0.2", playground)) != 0
    page.goto(f"http://127.0.0.1:{playground}")
    expect(page.get_by_text("sd of emax: true")).to_be_visible(timeout=120_000)
    readout = page.locator("div:has(> small:text('ed50, median')) > b")
    before = readout.inner_text()
    page.get_by_role("slider").first.press("End")
    expect(readout).not_to_have_text(before, timeout=60_000)
    assert float(readout.inner_text().split()[0]) > float(before.split()[0])
    page.get_by_role("button", name="Repeat the trial").click()
    expect(page.get_by_text("coverage of the 95% interval")).to_be_visible(timeout=60_000)
    assert all(url.startswith(("data:", "blob:", "http://127.0.0.1")) for url in page.requests)
