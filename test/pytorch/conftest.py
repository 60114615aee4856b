"""Where the backend's tests run, and how they see what ran."""

import importlib.util

import pytest

collect_ignore_glob = [] if importlib.util.find_spec("torch") else ["test_*.py"]


def pytest_report_header():
    return "test/pytorch is skipped: it needs PyTorch" if collect_ignore_glob else []


@pytest.fixture
def place(request):
    """PyTorch's name for the GPU if there is one, and otherwise the simulator's."""
    try:
        gpu = request.getfixturevalue("gpu")
    except pytest.skip.Exception:
        return "cpu"
    return f"cuda:{gpu.location[1]}"


@pytest.fixture(autouse=True)
def _fresh_start(torch):
    torch._dynamo.reset()
    torch.manual_seed(0)


@pytest.fixture
def transformers():
    return pytest.importorskip("transformers", reason="needs transformers")


@pytest.fixture
def ran(monkeypatch):
    """The text of each program that the backend's op has run, in order."""
    from backend_support import record_programs

    return record_programs(monkeypatch.setattr)
