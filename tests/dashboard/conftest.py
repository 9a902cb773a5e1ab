"""One Chromium and one server for all the tests of the dashboard in a browser.

A test takes `tab`, fills `shop`, and opens a page. With `any_output`, it runs for an output in a folder and in S3.
"""

import asyncio

import pytest


@pytest.fixture(scope="session")
def dashboard_address():
    from tests.dashboard.host import serving

    with serving() as address:
        yield address


@pytest.fixture(scope="session")
def _browser_context():
    """One context, so that Plotly's script is fetched and compiled once.

    Playwright leaves its event loop marked as running, which would stop any other test in this process from starting
    one. So it is marked only while a test has a tab.
    """
    from tests.dashboard.browser import DESK, PATIENCE_MS
    from tests.e2e.browser import chromium

    with chromium() as browser:
        context, loop = browser.new_context(viewport=DESK, color_scheme="light"), asyncio.get_running_loop()
        context.set_default_timeout(PATIENCE_MS)
        asyncio._set_running_loop(None)
        yield context, loop
        asyncio._set_running_loop(loop)


@pytest.fixture
def tab(_browser_context, dashboard_address, shop, monkeypatch):
    """A tab that is signed in as `admin`, on the fleet of `shop`."""
    from playwright.sync_api import expect

    from tests.dashboard.browser import PATIENCE_MS, DashboardTab
    from tests.dashboard.host import stand_in_for_airflow

    context, loop = _browser_context
    stand_in_for_airflow(monkeypatch)
    monkeypatch.setenv("TRAINTENDER_FLEET", str(shop.fleet_file))
    expect.set_options(timeout=PATIENCE_MS)
    asyncio._set_running_loop(loop)
    try:
        with context.new_page() as page:
            tab = DashboardTab(page, dashboard_address)
            tab.sign_in("admin")
            yield tab
    finally:
        asyncio._set_running_loop(None)
    assert tab.problems == []


@pytest.fixture(params=["folder", "s3"])
def any_output(request):
    """The value for the fleet's `output`."""
    from traintender_airflow.fleet import _client

    _client.cache_clear()  # a client that an earlier test left may lead to another server
    yield "out" if request.param == "folder" else request.getfixturevalue("s3")
    _client.cache_clear()


@pytest.hookimpl(tryfirst=True)  # before `-m` chooses
def pytest_collection_modifyitems(items):
    for item in items:
        if "_browser_context" in getattr(item, "fixturenames", ()):
            item.add_marker(pytest.mark.slow)
