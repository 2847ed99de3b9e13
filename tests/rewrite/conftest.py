import pytest

from tftrim.transforms.pipeline import REGISTERED


@pytest.fixture(autouse=True)
def _forget_rules():
    yield
    REGISTERED.clear()
