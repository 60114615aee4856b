"""The cases as Tenon programs, written as a framework would decompose them."""

import math

from benchmarks.cases import SCALED_BLOCK, Case
from benchmarks.quantized.formats import FORMATS
from tenon._builder import Value
from tenon._graph import Graph

EPSILON = 1e-5


def program_text(case: Case, *, static: bool) -> str:
    """With `static`, the types spell out the sizes; otherwise most are `?`."""
    g = Graph()
    inputs = [
        g.tensor(
            (n if static or i in x.fixed_axes else None for i, n in enumerate(x.shape)),
            x.dtype,
        )
        for x in case.inputs
    ]
    result = getattr(_Graphs(g, case), case.graph)(*inputs)
    return g.finish(g.cast("arith.truncf", result, case.result.dtype))


class _Graphs:
    """A method for each `Case.graph`. Its result may be wider than the case's."""

    def __init__(self, g: Graph, case: Case) -> None:
        self._g = g
        self._case = case
        self._axes = case.axes or (1,)
        self._count = math.prod(case.inputs[0].shape[axis] for axis in self._axes)
        self._wide = "f64" if case.inputs[0].dtype == "f64" else "f32"

    def product(self, a: Value, b: Value) -> Value:
        return self._g.contract("batch_matmul", a, b, self._case.result.dtype)

    def any(self, x: Value) -> Value:
        return self._g.reduce("any", x, self._axes)

    def sum(self, x: Value) -> Value:
        return self._g.reduce("add", x, self._axes)

    def amax(self, x: Value) -> Value:
        return self._g.reduce("max", x, self._axes)

    def argmax(self, x: Value) -> Value:
        return self._g.arg_reduce("max", x, self._axes[0])

    def mean(self, x: Value) -> Value:
        return self._g.mean(self._widen(x), self._axes, self._count)

    def var(self, x: Value) -> Value:
        count = self._count
        return self._g.moments(self._widen(x), self._axes, count, count - 1).variance

    def isinf_any(self, x: Value) -> Value:
        return self._g.reduce("any", self._g.test("math.isinf", x), [0, 1])

    def squared_error(self, x: Value, y: Value) -> Value:
        error = self._g.apply("subf", x, y)
        return self._g.reduce("add", self._g.apply("mulf", error, error), [0, 1])

    def softmax(self, x: Value) -> Value:
        return self._g.softmax(self._widen(x), self._axes)

    def rms_norm(self, x: Value, weight: Value) -> Value:
        y = self._g.rms_norm(self._widen(x), self._axes, self._count, EPSILON)
        return self._by_columns("mulf", y, weight)

    def layer_norm(self, x: Value, weight: Value, bias: Value) -> Value:
        y = self._g.layer_norm(self._widen(x), self._axes, self._count, EPSILON)
        return self._by_columns("addf", self._by_columns("mulf", y, weight), bias)

    def linear_bias_gelu(self, x: Value, w: Value, bias: Value) -> Value:
        apply, y = self._g.apply, self._by_columns("addf", self._linear(x, w), bias)
        cubic = apply("mulf", apply("mulf", apply("mulf", y, y), y), 0.044715)
        inner = apply("mulf", apply("addf", y, cubic), math.sqrt(2 / math.pi))
        tanh = self._g.op("math.tanh", inner)
        return apply("mulf", apply("mulf", y, 0.5), apply("addf", tanh, 1))

    def linear_residual(self, x: Value, w: Value, y: Value) -> Value:
        return self._g.apply("addf", self._linear(x, w), self._widen(y))

    def rms_norm_linear(self, x: Value, weight: Value, w: Value) -> Value:
        normal = self._g.cast("arith.truncf", self.rms_norm(x, weight), x.dtype)
        return self._linear(normal, w)

    def swiglu(self, x: Value, u: Value, v: Value) -> Value:
        g, gate = self._g, self._linear(x, u)
        decay = g.op("math.exp", g.op("arith.negf", gate))
        silu = g.apply("divf", gate, g.apply("addf", decay, 1))
        return g.apply("mulf", silu, self._linear(x, v))

    def int8_linear(self, x: Value, w: Value, scale: Value) -> Value:
        y = self._linear(x, self._g.cast("arith.sitofp", w, x.dtype))
        return self._by_columns("mulf", y, scale)

    def fp8_linear(self, x: Value, w: Value, rows: Value, columns: Value) -> Value:
        y = self._g.by_rows("mulf", self._linear(x, w), rows, [1])
        return self._by_columns("mulf", y, columns)

    def fp8_block_linear(self, x: Value, w: Value, of_x: Value, of_w: Value) -> Value:
        g = self._g

        def scale(factor: Value, spread: Value) -> Value:
            own = g.slice(spread, [0, 0], g.sizes(factor), [1, 1])
            return g.apply("mulf", self._widen(factor), own)

        of_x = g.collapse(g.repeat(of_x, {2: SCALED_BLOCK}), [1, 2])
        of_w = g.collapse(g.repeat(of_w, {1: SCALED_BLOCK, 3: SCALED_BLOCK}), [2, 2])
        return self._linear(scale(x, of_x), scale(w, of_w))

    def quantized_linear(self, x: Value, *stored: Value) -> Value:
        decode = FORMATS[self._case.format].decode
        return self._linear(x, decode(self._g, x.dtype, *stored))

    def linear_argmax(self, x: Value, w: Value) -> Value:
        return self.argmax(self._linear(x, w))

    def attention(self, q: Value, k: Value, v: Value) -> Value:
        g, (_, heads, _, width) = self._g, self._case.inputs[0].shape
        key_heads = self._case.inputs[1].shape[1]
        factors = [[size] for size in g.sizes(q)]
        factors[1] = [key_heads, heads // key_heads]
        y = g.attention(g.expand(q, factors), k, v, None, width**-0.5)
        return g.collapse(y, [1, 2, 1, 1])

    def _widen(self, x: Value) -> Value:
        return self._g.cast("arith.extf", x, self._wide)

    def _linear(self, x: Value, w: Value) -> Value:
        return self._g.contract("matmul", x, self._g.transpose(w, [1, 0]), self._wide)

    def _by_columns(self, op: str, x: Value, vector: Value) -> Value:
        return self._g.by_rows(op, x, self._widen(vector), [0])
