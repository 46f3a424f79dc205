from tests.passes.running import run  # noqa: F401 (a fixture)
