"""The array libraries that the binding is tested with."""

import pytest

from libraries import CuPy, NumPy, PyTorch


@pytest.fixture
def cuda(gpu, torch):
    if not torch.cuda.is_available():
        pytest.skip("needs a PyTorch that was built for this GPU")
    return torch.device("cuda", gpu.location[1])  # On ROCm too.


@pytest.fixture(params=["numpy", "torch-cpu", "torch-cuda", "cupy"])
def library(request):
    get = request.getfixturevalue
    if request.param == "numpy":
        return NumPy()
    if request.param == "cupy":
        return CuPy(get("cupy"))
    torch = get("torch")
    is_cpu = request.param == "torch-cpu"
    return PyTorch(torch, torch.device("cpu") if is_cpu else get("cuda"))
