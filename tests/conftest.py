import pytest

import support  # noqa: F401  (before any test imports TensorFlow)
from tftrim.runtime.bench import Bench


@pytest.fixture(scope="session", autouse=True)
def children():
    """Importing TensorFlow is slow, so all tests share one child process for each setup."""
    with Bench(600) as shared, pytest.MonkeyPatch.context() as patch:
        get = shared.child
        patch.setattr(Bench, "child", lambda _, setup: get(setup))
        yield get
