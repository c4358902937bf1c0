import os

import pytest


@pytest.fixture
def bare_environment(make_world, tmp_path):
    """None of the variables of whoever runs the tests. `make_world` puts them back."""
    kept = {name: os.environ[name] for name in ("PATH", "PYTHONPATH") if name in os.environ}
    os.environ.clear()
    os.environ.update(kept, HERMES_HOME=str(tmp_path / "hermes"))
