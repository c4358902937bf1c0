from tests.gateway.conftest import make_world, world  # noqa: F401
