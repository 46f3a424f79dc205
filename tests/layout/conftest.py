import pytest

from tileexplore.layout import set_global_thread_position


@pytest.fixture(autouse=True)
def first_thread_afterwards():
    yield
    set_global_thread_position(0, 0)
