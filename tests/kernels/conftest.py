import pytest


@pytest.fixture(params=["reference", "sim", pytest.param("cuda", marks=pytest.mark.gpu)])
def backend(request):
    return request.param
