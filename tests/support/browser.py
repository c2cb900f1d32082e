"""Headless Chromium, for pages that the tests make."""

import shutil
from contextlib import contextmanager

from playwright.sync_api import sync_playwright

WINDOW = {"width": 1280, "height": 720}


@contextmanager
def chromium_tab():
    program = shutil.which("chromium")
    assert program, "these tests need chromium on PATH; scripts/test installs it"
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=program, args=["--disable-gpu", "--disable-quic"]
        )
        page = browser.new_page(offline=True, permissions=["clipboard-read", "clipboard-write"])
        page.set_default_timeout(20_000)
        yield page


@contextmanager
def visiting(page, path):
    """Yields a function that opens some HTML. No page may fail, complain or ask for anything.

    Tests share the tab, since a new one takes seconds."""
    faults = []
    listeners = {
        "pageerror": lambda error: faults.append(error),
        "console": lambda message: faults.append(message.text),
        "request": lambda sent: sent.url == path.as_uri() or faults.append(sent.url),
    }
    page.set_viewport_size(WINDOW)
    page.emulate_media(color_scheme="light")
    for event, listener in listeners.items():
        page.on(event, listener)

    def visit(html):
        path.write_text(html, "utf-8")
        page.goto(path.as_uri())
        return page

    yield visit
    page.goto("about:blank")
    for event, listener in listeners.items():
        page.remove_listener(event, listener)
    assert faults == []
