import shutil

import pytest
from playwright.sync_api import sync_playwright


@pytest.fixture(scope="module")
def browser():
    chromium = shutil.which("chromium") or pytest.skip("needs Debian's chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture
def page(browser):
    """`page.urls` lists what it asked for. An error in a script fails the test."""
    page = browser.new_page()
    page.set_default_timeout(60_000)
    page.urls, faults = [], []
    page.on("request", lambda request: page.urls.append(request.url))
    page.on("pageerror", lambda error: faults.append(error))
    yield page
    page.close()
    assert faults == []
