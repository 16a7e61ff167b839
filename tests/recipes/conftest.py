import pytest

from tests.recipes.page import Page


@pytest.fixture
def open_page(api, launcher, tmp_path):
    """`open_page("kopf-operator")` is that recipe, with `tmp_path` as its working folder."""
    return lambda name: Page(name, api, launcher, tmp_path)
