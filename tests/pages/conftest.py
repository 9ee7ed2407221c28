import pytest

from tests.browsers import chromium, watched_page


@pytest.fixture(scope="package")
def browser():
    with chromium() as own:
        yield own


@pytest.fixture
def page(browser):
    with watched_page(browser) as own:
        yield own
