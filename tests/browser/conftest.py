import os
from contextlib import ExitStack

import pytest
from playwright.sync_api import expect

from tests.browser.lab import PATIENCE, NoChromium, chromium, jupyterlab

expect.set_options(timeout=PATIENCE * 1000)


@pytest.fixture(scope="session")
def browser():
    with ExitStack() as stack:
        try:
            yield stack.enter_context(chromium())
        except NoChromium as error:
            if os.environ.get("CI"):
                raise
            pytest.skip(str(error))


@pytest.fixture(scope="session")
def server(browser, tmp_path_factory):
    with jupyterlab(browser, tmp_path_factory.mktemp("lab")) as lab:
        yield lab


@pytest.fixture
def lab(server):
    """The session's JupyterLab. The notebooks that a test opens are closed after it, with their kernels."""
    yield server
    server.close_notebooks()
