import os

import pytest


@pytest.fixture(autouse=True)
def hermes(make_world, tmp_path):
    """Hermes's home, which is `../hermes` from Sluice's. `make_world` restores the environment."""
    kept = {name: os.environ[name] for name in ("PATH", "PYTHONPATH") if name in os.environ}
    os.environ.clear()
    os.environ.update(kept, HERMES_HOME=str(tmp_path / "hermes"))
    return tmp_path / "hermes"
