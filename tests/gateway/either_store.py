"""`storage` runs a test once on either store. It is what `World.storage` takes."""

import pytest

from tests.postgres import migrated


@pytest.fixture(params=["sqlite", "postgres"])
def storage(request):
    return migrated().url if request.param == "postgres" else None
