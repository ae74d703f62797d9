import pytest


@pytest.fixture
def lab(labs):
    lab = labs(2)
    pids = lab.pids
    yield lab
    assert lab.run("__import__('os').getpid()").values == pids


@pytest.fixture(params=["gcc", "clang"])
def compiler(request, monkeypatch):
    monkeypatch.setenv("PGASLAB_CC", request.param)
    return request.param
