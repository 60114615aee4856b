"""Kernels that load before they wait: the same results, whoever wrote the weights."""

import re

import numpy as np
import pytest

import tenon
from support import contraction, integers, matrix, place, program, run
from tenon import _testing
from tenon._builder import Builder
from tenon._testing import Device

LAYERS = 4


def layers(b, x, w):
    """Rows of `x` through `LAYERS` equal layers, each a kernel."""
    for _ in range(LAYERS):
        if len(x.shape) == 1:
            x = b.contract("matvec", w, x)
        else:
            x = b.contract("matmul", x, b.transpose(w, [1, 0]))
    return x


def permutation(size, dtype="f32", seed=0):
    return place(np.eye(size)[np.random.default_rng(seed).permutation(size)], dtype)


@pytest.fixture(scope="module")
def hopper():
    return Device.open_checked("sim:sm_90")


# The generated code


def outline(function, *args):
    """Each kernel's first releases, loads, prefetches and waits, in order."""
    words = {
        "launch_dependents": "release",
        "griddepcontrol.wait": "wait",
        "ld.global": "load",
        "cp.async.bulk.prefetch": "prefetch",
    }
    plan = _testing.plan(function, *args, device=Device.open_target("sm_90"))
    found = (
        re.findall("|".join(words), kernel.image.decode())
        for kernel in _testing.kernels(plan)
    )
    return [" ".join(dict.fromkeys(map(words.get, each))) for each in found]


ROW = "#tenon.row<threads = 128, lanes = 32, vector = 8>"
SKINNY = "#tenon.skinny<threads = 128, slices = 4, rows = 1, columns = 1, vector = 8>"


@pytest.mark.parametrize(("schedule", "shape"), [(ROW, (256,)), (SKINNY, (8, 128))])
def test_weights_are_loaded_before_the_wait(hopper, schedule, shape):
    args = integers(shape, "bf16"), permutation(shape[-1], "bf16")
    text = program(layers, *args, static=True)
    function = _testing.override(tenon.compile(text), schedule=schedule)
    later = ["load wait release"] * (LAYERS - 1)
    assert outline(function, *args) == ["wait release load", *later]
    run(hopper, text, *args, schedule=schedule)


def test_each_part_loads_its_weights_before_its_own_wait(hopper):
    def build(b, x, w, *matrices):
        y = b.contract("matmul", x, b.transpose(w, [1, 0]))
        return [b.contract("matmul", y, b.transpose(m, [1, 0])) for m in matrices]

    args = [integers((4, 128), "bf16"), permutation(128, "bf16")]
    args += [integers((n, 128), "bf16", largest=1) for n in (256, 128)]
    text = program(build, *args, static=True)
    plan = _testing.plan(tenon.compile(text), *args, device=Device.open_target("sm_90"))
    _, parts = (kernel.image.decode() for kernel in _testing.kernels(plan))
    *before, _ = parts.split("griddepcontrol.wait")
    assert len(before) == 3
    assert "ld.global" in before[0]
    run(hopper, text, *args, kernels=2)


@pytest.mark.parametrize(
    ("rows", "expected"),
    [(1 << 14, "load wait release"), (1 << 16, "load wait prefetch release")],
)
def test_a_second_wave_is_prefetched(rows, expected):
    w, x = place(np.zeros((rows, 256), np.float16)), integers((256,), "f16")
    text = program(contraction("matvec"), w, x, static=True)
    function = _testing.override(tenon.compile(text, settled=[0]), schedule=ROW)
    assert outline(function, w, x) == [expected]


def test_the_first_kernel_loads_only_what_is_declared(hopper):
    x, w = integers((256,), "bf16"), permutation(256, "bf16")
    text = program(contraction("matvec"), w, x, static=True)
    marked = text.replace("xbf16>,", "xbf16> {tenon.settled},", 1)

    def compile_row(text, **options):
        return _testing.override(tenon.compile(text, **options), schedule=ROW)

    assert outline(compile_row(text), w, x) == ["wait release load"]
    assert outline(compile_row(text, settled=[0]), w, x) == ["load wait release"]
    assert outline(compile_row(marked), w, x) == ["load wait release"]
    run(hopper, marked, w, x, schedule=ROW)


def test_early_loads_can_be_turned_off():
    args = integers((256,), "bf16"), permutation(256, "bf16")
    function = tenon.compile(program(layers, *args), settled=[1])
    function = _testing.override(function, early_loads="none")
    assert outline(function, *args) == ["wait release load"] * LAYERS


# The simulator


def test_a_wrong_load_in_the_first_kernel_is_caught(hopper):
    args = integers((32,), "f32"), permutation(32)
    with pytest.raises(RuntimeError, match=r"input \d before it waits, while the work"):
        run(hopper, layers, *args, static=True, early_loads="unproven")


def test_a_wrong_load_of_an_intermediate_is_caught(hopper):
    args = integers((32,), "f32"), permutation(32)
    function = tenon.compile(program(layers, *args, static=True), settled=[0, 1])
    function = _testing.override(function, early_loads="unproven")
    with pytest.raises(RuntimeError, match=r"buffer 0 before it waits, while an earl"):
        _testing.StagedCall(hopper, function, *args).launch()


def updating(size):
    """Replaces a row of the weights in place, and then goes through the layers."""
    b = Builder()
    x, row = b.tensor([size], "f32"), b.tensor([1, size], "f32")
    index, w = b.tensor([1], "i64"), b.tensor([size, size], "f32")
    new = b.scatter(row, w, [0], index)
    return b.finish(new, layers(b, x, new), in_place={0: w})


def test_weights_that_the_call_updates_are_not_loaded_early(hopper):
    w, y = permutation(32), place(np.zeros(32), "f32")
    args = integers((32,), "f32"), integers((1, 32), "f32"), place([5], "i64"), w
    function = tenon.compile(updating(32), settled=[0, 1, 2])
    *_, last = outline(function, *args)
    assert last == "wait release load"
    run(hopper, updating(32), *args, out=(w, y))

    function = _testing.override(function, early_loads="unproven")
    with pytest.raises(RuntimeError, match=r"input 3 before it waits, while an earl"):
        _testing.StagedCall(hopper, function, *args, out=(w, y)).launch()


# Declarations


@pytest.mark.parametrize(
    ("settled", "error", "message"),
    [
        ([4], ValueError, r"input 4 is declared settled, but the program has 4 input"),
        ([-1], ValueError, "settled has -1, which is no argument's position"),
        (1, TypeError, "settled must list positions of arguments, not 1"),
        ([True], TypeError, "settled must list positions"),
        ([3], NotImplementedError, "that argument is declared settled"),
    ],
)
def test_a_wrong_declaration_is_refused(settled, error, message):
    with pytest.raises(error, match=message):
        tenon.compile(updating(8), settled=settled)


def test_a_settled_input_is_not_replaced():
    x = integers((8,), "f32")
    double = program(lambda b, x: b.op("arith.addf", x, x), x)
    with pytest.raises(ValueError, match="in place: the input is declared settled"):
        tenon.compile(double, settled=[0])(x, out=x)


# Hazards, which only a GPU can show

SIZE, ROUNDS = 1024, 24


class Hazard:
    """Weights that take turns at being two permutations, and a reader of them."""

    def __init__(self, cupy, rows):
        self.cupy = cupy
        self.x = np.arange(np.prod(rows, dtype=int) * SIZE, dtype=np.float32)
        self.x = self.x.reshape(*rows, SIZE)
        self.weights = [permutation(SIZE, seed=seed) for seed in (0, 1)]
        self.sources = [cupy.asarray(w) for w in self.weights]
        self.steps = [a - b for a, b in (self.sources, self.sources[::-1])]
        self.w, self.input = self.sources[1].copy(), cupy.asarray(self.x)
        self.identity = cupy.asarray(np.eye(SIZE, dtype=np.float32))
        self.spare = cupy.asarray(np.zeros(SIZE, np.float32))
        self.results = cupy.asarray(np.zeros((ROUNDS, *self.x.shape), np.float32))
        self.read = self.compile(layers, self.x, self.w)
        self.multiply = self.compile(contraction("matmul"), self.w, self.w)
        self.negate = self.compile(lambda b, x: b.op("arith.negf", x), self.spare)

        def then_more(b, a, identity, x):
            w = b.contract("matmul", a, identity)
            return [w, layers(b, x, w)]

        self.multiply_and_read = self.compile(then_more, self.w, self.w, self.x)

    @staticmethod
    def compile(build, *arrays):
        return tenon.compile(program(build, *arrays, static=True), overlap=True)

    def optimizer(self, turn, out):
        self.w += self.steps[turn]
        self.read(self.input, self.w, out=out)

    def copy(self, turn, out):
        self.w.data.copy_from_device_async(self.sources[turn].data, self.w.nbytes)
        self.read(self.input, self.w, out=out)

    def previous_call(self, turn, out):
        self.multiply(self.sources[turn], self.identity, out=self.w)
        self.read(self.input, self.w, out=out)

    def calls_back(self, turn, out):
        self.multiply(self.sources[turn], self.identity, out=self.w)
        for _ in range(3):
            self.negate(self.spare, out=self.spare)
        self.read(self.input, self.w, out=out)

    def same_call(self, turn, out):
        args = self.sources[turn], self.identity, self.input
        self.multiply_and_read(*args, out=(self.w, out))

    def start_of_previous_call(self, turn, out):
        self.same_call(turn, out)
        self.read(self.input, self.w, out=out)

    def count_wrong(self, writer, is_captured):
        def launch_all():
            for index in range(ROUNDS):
                getattr(self, writer)(index % 2, self.results[index])

        synchronize = self.cupy.cuda.Device().synchronize
        synchronize()
        with self.cupy.cuda.Stream(non_blocking=True) as stream:
            launch_all()  # This compiles.
            self.results.fill(-1)
            if is_captured:
                stream.begin_capture()
                launch_all()
                graph = stream.end_capture()
                for _ in range(3):
                    graph.launch()
            else:
                # Kernels meet only if the host is ahead of the GPU.
                for _ in range(100):
                    self.multiply(self.sources[1], self.identity, out=self.w)
                launch_all()
            synchronize()
        expected = [self.x, self.x]
        for _ in range(LAYERS):
            expected = [x @ w.T for x, w in zip(expected, self.weights, strict=True)]
        return (self.results.get() != np.array(expected * (ROUNDS // 2))).sum()


WRITERS = [
    "optimizer",
    "copy",
    "previous_call",
    "calls_back",
    "start_of_previous_call",
    "same_call",
]


@pytest.mark.usefixtures("cupy_graphs")
@pytest.mark.parametrize("is_captured", [False, True])
@matrix("rows", [(), (8,)])
@matrix("writer", WRITERS)
def test_weights_that_were_just_written(cupy, writer, rows, is_captured):
    assert Hazard(cupy, rows).count_wrong(writer, is_captured) == 0


@pytest.mark.usefixtures("cupy_graphs")
@matrix("size", [1024, 2048])  # One wave, and several.
def test_calls_with_settled_weights_wait_for_their_other_inputs(cupy, size):
    x, w = np.arange(size, dtype=np.float32), permutation(size)
    text = program(contraction("matvec"), w, x, static=True)
    matvec = tenon.compile(text, overlap=True, settled=[0])
    weights, source, target = map(cupy.asarray, (w, x, x))
    cupy.cuda.Device().synchronize()
    with cupy.cuda.Stream(non_blocking=True) as stream:
        stream.begin_capture()
        for _ in range(100):
            source, target, x = matvec(weights, source, out=target), source, w @ x
        graph = stream.end_capture()
        graph.launch()
        stream.synchronize()
    assert (source.get() == x).all()
