"""What only a GPU can show: gigabytes, streams, graphs and real concurrency."""

import ctypes
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import tenon
from support import contraction, integers, matrix, place, program, reduction, run
from tenon import _testing

NON_BLOCKING, DISABLE_TIMING, RELAXED = 1, 2, 2  # From cuda.h.

LENGTH = 1 << 20
SPLITS = {
    combine: "#tenon.row<threads = 128, lanes = 128, vector = 4, splits = 48, "
    f"combine = {combine}>"
    for combine in ("fenced", "tagged", "vote")
}


def compile_for(build, *arrays, schedule="", overlap=False):
    function = tenon.compile(program(build, *arrays), overlap=overlap)
    return _testing.override(function, schedule=schedule)


def zeroed_bytes(cupy, count):
    if cupy.cuda.Device().mem_info[0] < 2 * count:
        pytest.skip(f"needs {2 * count >> 30} GiB of free GPU memory")
    return cupy.zeros(count, np.int8)


def test_a_row_stride_beyond_32_bits(cupy):
    memory = zeroed_bytes(cupy, 2**32 + 64)
    rows = integers((3, 64), "i8")
    for index, row in enumerate(rows):
        memory[index * 2**31 :][:64].set(row)
    view = cupy.ndarray((3, 64), np.int8, memory.data, (2**31, 1))
    for axis in (0, 1):
        total = compile_for(reduction("add", [axis], "i32"), view)
        assert (total(view).get() == rows.sum(axis)).all()


def test_more_elements_than_32_bits_can_count(cupy):
    x = zeroed_bytes(cupy, 2**32 + 1031)
    for position, value in [(5, 1), (2**31 + 3, 2), (2**32 + 1030, 4)]:
        x[position:][:1].set(np.array([value], np.int8))

    def build(b, x):
        return [b.reduce("add", x, [0], "i64"), b.arg_reduce("max", x, 0)]

    total, index = compile_for(build, x)(x)
    assert (total.get(), index.get()) == (7, 2**32 + 1030)

    doubled = compile_for(lambda b, x: b.op("arith.addi", x, x), x)(x)
    total, index = compile_for(build, x)(doubled)
    assert (total.get(), index.get()) == (14, 2**32 + 1030)


def test_eleven_million_rows(cupy):
    a = np.random.default_rng(0).integers(-3, 4, (11_000_000, 12), np.int8)
    x = integers((12,), "i8")
    matvec = compile_for(contraction("matvec"), a, x)
    assert (matvec(cupy.asarray(a), cupy.asarray(x)).get() == a @ x).all()


def test_more_tiled_products_than_a_grid_has_rows(cupy):
    random = np.random.default_rng(0)
    a, b = random.integers(-3, 4, (2, 65537, 9, 9), np.int8)
    schedule = "#tenon.tile<m = 16, n = 16, k = 8, thread_m = 2, thread_n = 2>"
    product = compile_for(contraction("batch_matmul"), a, b, schedule=schedule)
    assert (product(cupy.asarray(a), cupy.asarray(b)).get() == a @ b).all()


class SplitReduction:
    """A split reduction, and inputs that take turns at giving other answers."""

    def __init__(self, cupy, combine, overlap=False):
        if combine == "vote":
            kind, inputs = "any", [np.arange(LENGTH) == i for i in (-1, LENGTH - 7)]
        else:
            kind, inputs = "add", [integers((LENGTH,), "f32", seed) for seed in (0, 1)]
        self._cupy = cupy
        self._answers = np.array([x.sum() for x in inputs], inputs[0].dtype)
        self._inputs = [cupy.asarray(x) for x in inputs]
        self._function = compile_for(
            reduction(kind, [0]), inputs[0], schedule=SPLITS[combine], overlap=overlap
        )
        cupy.cuda.Device().synchronize()

    def make_outputs(self, count):
        outputs = self._cupy.empty(count, self._answers.dtype)
        self.spoil(outputs)
        return outputs

    def spoil(self, outputs):
        outputs.set(np.resize(self._answers[::-1], outputs.size))
        self._cupy.cuda.Device().synchronize()

    def launch(self, outputs, index):
        self._function(self._inputs[index % 2], out=outputs[index:][:1].reshape(()))

    def launch_all(self, outputs):
        for index in range(outputs.size):
            self.launch(outputs, index)

    def capture(self, outputs):
        with self._cupy.cuda.Stream(non_blocking=True) as stream:
            stream.begin_capture()
            self.launch_all(outputs)
            return stream.end_capture()

    def check(self, outputs):
        self._cupy.cuda.Device().synchronize()
        assert (outputs.get() == np.resize(self._answers, outputs.size)).all()


@matrix("combine", SPLITS)
@pytest.mark.parametrize("overlap", [False, True])
def test_a_split_reduction_on_two_streams(cupy, combine, overlap):
    split = SplitReduction(cupy, combine, overlap)
    lanes = [
        (cupy.cuda.Stream(non_blocking=True), split.make_outputs(100)) for _ in "ab"
    ]
    for index in range(100):
        for stream, outputs in lanes:
            with stream:
                split.launch(outputs, index)
    for _, outputs in lanes:
        split.check(outputs)


@matrix("combine", SPLITS)
@pytest.mark.parametrize("overlap", [False, True])
@pytest.mark.usefixtures("cupy_graphs")
def test_split_reductions_in_graphs_that_run_at_once(cupy, combine, overlap):
    split = SplitReduction(cupy, combine, overlap)
    results = [split.make_outputs(50) for _ in range(3)]
    graphs = [split.capture(outputs) for outputs in results]  # The first compiles.
    streams = [cupy.cuda.Stream(non_blocking=True) for _ in graphs]
    for _ in range(3):
        for graph, stream in zip(graphs, streams, strict=True):
            graph.launch(stream)
        for outputs in results:
            split.check(outputs)
            split.spoil(outputs)


@pytest.mark.usefixtures("cupy_graphs")
def test_more_graphs_than_the_pool_starts_with_slots(cupy):
    split = SplitReduction(cupy, "tagged")
    results = [split.make_outputs(2) for _ in range(300)]
    graphs = [split.capture(outputs) for outputs in results]
    for graph, outputs in zip(graphs, results, strict=True):
        graph.launch()
        split.check(outputs)


class Cuda:
    """The driver's calls that CuPy lacks."""

    def __init__(self):
        self._library = ctypes.CDLL("libcuda.so.1")

    def __call__(self, name, *args):
        words = [ctypes.c_void_p(x) if isinstance(x, int) else x for x in args]
        assert getattr(self._library, name)(*words) == 0, name

    def make(self, name, *args):
        self(name, ctypes.byref(handle := ctypes.c_void_p()), *args)
        return handle.value

    def end_capture(self, stream):
        self("cuStreamEndCapture", stream, ctypes.byref(graph := ctypes.c_void_p()))
        return graph.value


def on_branches_that_are_destroyed(cuda, origin, launches):
    fork = cuda.make("cuEventCreate", DISABLE_TIMING)
    cuda("cuEventRecord", fork, origin)
    for launch in launches:
        branch = cuda.make("cuStreamCreate", NON_BLOCKING)
        join = cuda.make("cuEventCreate", DISABLE_TIMING)
        cuda("cuStreamWaitEvent", branch, fork, 0)
        launch(branch)
        cuda("cuEventRecord", join, branch)
        cuda("cuStreamWaitEvent", origin, join, 0)
        cuda("cuStreamDestroy_v2", branch)
    return cuda.end_capture(origin)


def with_edges_removed_afterwards(cuda, origin, launches):
    for launch in launches:
        launch(origin)
    graph = cuda.end_capture(origin)
    count = ctypes.c_size_t(len(launches) - 1)
    starts, ends = ((ctypes.c_void_p * count.value)() for _ in range(2))
    cuda("cuGraphGetEdges", graph, starts, ends, ctypes.byref(count))
    cuda("cuGraphRemoveDependencies", graph, starts, ends, count)
    return graph


def in_child_graphs(cuda, origin, launches):
    cuda("cuGraphDestroy", cuda.end_capture(origin))
    graph = cuda.make("cuGraphCreate", 0)
    for launch in launches:
        cuda("cuStreamBeginCapture_v2", origin, RELAXED)
        launch(origin)
        child = cuda.end_capture(origin)
        cuda.make("cuGraphAddChildGraphNode", graph, None, 0, child)
        cuda("cuGraphDestroy", child)
    return graph


@pytest.mark.parametrize(
    "capture",
    [on_branches_that_are_destroyed, with_edges_removed_afterwards, in_child_graphs],
)
@pytest.mark.usefixtures("cupy_graphs")
def test_parallel_launches_of_one_graph(cupy, gpu, capture):
    # A vote never waits, so a shared mailbox cannot hang the test.
    inputs = [np.arange(LENGTH) == (LENGTH - 7 if i % 2 else -1) for i in range(8)]
    function = compile_for(reduction("any", [0]), inputs[0], schedule=SPLITS["vote"])
    calls = [_testing.StagedCall(gpu, function, x) for x in inputs]

    cupy.cuda.Device().synchronize()  # Makes the context current.
    cuda = Cuda()
    origin = cuda.make("cuStreamCreate", NON_BLOCKING)
    cuda("cuStreamBeginCapture_v2", origin, RELAXED)
    graph = capture(cuda, origin, [call.launch for call in calls])
    executable = cuda.make("cuGraphInstantiateWithFlags", graph, 0)
    cuda("cuGraphDestroy", graph)
    for _ in range(100):
        for call in calls:  # Neither answer, so that a missing store shows.
            cuda("cuMemsetD8Async", call._outputs[0].address, 7, 1, origin)
        cuda("cuGraphLaunch", executable, origin)
        cuda("cuStreamSynchronize", origin)
        assert [int(call.results()[0].view(np.uint8)) for call in calls] == [0, 1] * 4
    cuda("cuGraphExecDestroy", executable)
    cuda("cuStreamDestroy_v2", origin)


def test_an_h100_is_costed_as_its_record(cupy, gpu):
    card = cupy.cuda.runtime.getDeviceProperties(gpu.location[1])
    if (card["name"], card["multiProcessorCount"]) != (b"NVIDIA H100 80GB HBM3", 132):
        pytest.skip("needs a whole H100 SXM")
    for rows in (1, 32, 4096):
        x, w = (place(np.zeros(size), "f16") for size in [(rows, 2048), (2048, 4096)])
        function = compile_for(contraction("matmul"), x, w)
        on_card = _testing.StagedCall(gpu, function, x, w).plan
        record = _testing.Device.open_target("sm_90")
        offline = _testing.plan(function, x, w, device=record)
        assert _testing.kernels(on_card) == _testing.kernels(offline)


def test_launches_from_new_threads(cupy):
    split = SplitReduction(cupy, "fenced")
    results = [split.make_outputs(20) for _ in range(4)]
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(split.launch_all, results))
    for outputs in results:
        split.check(outputs)


@pytest.mark.usefixtures("cupy_graphs")
def test_an_overlapped_call_waits_for_its_input(cupy):
    order = np.random.default_rng(0).permutation(1024)
    x = np.arange(1024, dtype=np.float32)
    shuffle = cupy.asarray(np.eye(1024, dtype=np.float32)[order])
    matvec = compile_for(contraction("matvec"), shuffle, x, overlap=True)
    source, target = cupy.asarray(x), cupy.asarray(x)
    cupy.cuda.Device().synchronize()
    with cupy.cuda.Stream(non_blocking=True) as stream:
        stream.begin_capture()
        for _ in range(100):
            source, target, x = matvec(shuffle, source, out=target), source, x[order]
        graph = stream.end_capture()
        graph.launch()
        stream.synchronize()
    assert (source.get() == x).all()


@matrix("combine", ["fenced", "tagged"])
def test_bits_repeat(gpu, combine):
    x = place(np.random.default_rng(0).standard_normal(LENGTH // 16), "f32")
    options = {"schedule": SPLITS[combine], "exact": False}
    sums = [run(gpu, reduction("add", [0]), x, **options).result for _ in range(10)]
    assert len({total.tobytes() for total in sums}) == 1
