import pytest

from tests.browser import chromium


@pytest.fixture(scope="module")
def browser():
    """Not for the whole session: Playwright holds the thread's event loop, which other tests need."""
    with chromium() as browser:
        yield browser
