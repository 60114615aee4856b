"""Options and devices for the pytest suites."""

import functools
import importlib.util
import os
import random

import pytest

from tenon._testing import HIP, HOST, Device

DEFAULT_DEVICES = ["sim:sm_90", "sim:gfx942", "sim:gfx1100"]
GPU_KINDS = ["cuda", "hip"]
DEFAULT_PROGRAMS = 100

# The tests, and the processes that they start, leave the user's cache alone.
os.environ["TENON_CACHE_DIR"] = "off"


def pytest_addoption(parser):
    parser.addoption(
        "--device",
        action="append",
        help="where the execution tests run; may be repeated (default: "
        f"{', '.join(DEFAULT_DEVICES)}, and the first GPU if there is one)",
    )
    parser.addoption("--deep", action="store_true", help="also run the long matrix")
    parser.addoption(
        "--all-samples",
        action="store_true",
        help="run all of PyTorch's samples on the simulator too, not just a few",
    )
    parser.addoption(
        "--programs",
        type=int,
        default=DEFAULT_PROGRAMS,
        help="how many random programs to run (default: %(default)s)",
    )


@functools.cache
def open_device(name):
    # PyTorch brings its own HIP, which Tenon uses only if that is loaded first.
    if name.startswith("hip") and importlib.util.find_spec("torch"):
        importlib.import_module("torch")
    return Device.open_checked(name)


@functools.cache
def find_gpu():
    """A list of at most one GPU, and why each kind before it is absent."""
    reasons = []
    for kind in GPU_KINDS:
        try:
            open_device(kind)
        except RuntimeError as error:  # NotImplementedError, too.
            reasons.append(str(error).partition("\n")[0])
        else:
            return [kind], reasons
    return [], reasons


def device_names(config):
    # A device that was asked for by name fails the tests if it is absent.
    chosen = config.getoption("--device")
    return chosen or DEFAULT_DEVICES + find_gpu()[0]


def pytest_generate_tests(metafunc):
    if "device" in metafunc.fixturenames:
        metafunc.parametrize("device", device_names(metafunc.config), indirect=True)


def is_left_to_another(config, item):
    """The default simulators share out the seeds beyond the default ones."""
    params = item.callspec.params if hasattr(item, "callspec") else {}
    seed, device = params.get("seed", 0), params.get("device")
    return (
        seed >= DEFAULT_PROGRAMS
        and not config.getoption("--device")
        and device in DEFAULT_DEVICES
        and device != random.Random(f"device {seed}").choice(DEFAULT_DEVICES)
    )


def is_selected(config, item):
    if not item.get_closest_marker("deep"):
        return not is_left_to_another(config, item)
    # With the 32 lanes of sm_90, this chip takes the long matrix only if named.
    is_redundant = "sim:gfx1100" in item.name and not config.getoption("--device")
    return config.getoption("--deep") and not is_redundant


def pytest_collection_modifyitems(config, items):
    config.hook.pytest_deselected(
        items=[item for item in items if not is_selected(config, item)]
    )
    items[:] = [item for item in items if is_selected(config, item)]


def pytest_terminal_summary(terminalreporter, config):
    terminalreporter.line(f"Devices: {', '.join(device_names(config))}")
    if not config.getoption("--device") and not find_gpu()[0]:
        for reason in find_gpu()[1]:
            terminalreporter.line(f"No GPU: {reason}")


@pytest.fixture
def device(request):
    """Each selected device in turn. Simulators run in their checked mode."""
    return open_device(request.param)


@pytest.fixture(scope="session")
def gpu(pytestconfig):
    for name in device_names(pytestconfig):
        if open_device(name).location != HOST:
            return open_device(name)
    pytest.skip("needs a GPU")


@pytest.fixture
def cupy(gpu):
    cupy = pytest.importorskip("cupy", reason="needs CuPy")
    with cupy.cuda.Device(gpu.location[1]):
        yield cupy
        cupy.get_default_memory_pool().free_all_blocks()


@pytest.fixture
def cupy_graphs(gpu):
    if gpu.location[0] == HIP:
        pytest.skip("CuPy cannot capture a graph on ROCm")


@pytest.fixture
def torch():
    return pytest.importorskip("torch", reason="needs PyTorch")
