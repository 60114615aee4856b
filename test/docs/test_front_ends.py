"""What PyTorch, JAX and ONNX really emit, by the commands of docs/linalg.md."""

import contextlib
import io
import math
import re
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

import tenon

jax = pytest.importorskip("jax", reason="needs JAX")
onnx = pytest.importorskip("onnx", reason="needs ONNX")
torch = pytest.importorskip("torch", reason="needs PyTorch")
pytest.importorskip("torch_mlir", reason="needs torch-mlir")
jnp, F = jax.numpy, torch.nn.functional

PAGE = Path(__file__).resolve().parents[2] / "docs/linalg.md"


@pytest.fixture(scope="module")
def manual(tmp_path_factory):
    """The functions that the page defines."""
    blocks = re.findall(r"^```python\n(.*?)^```$", PAGE.read_text("utf-8"), re.M | re.S)
    names = {}
    with contextlib.chdir(tmp_path_factory.mktemp("manual")):
        exec("\n".join(blocks), names)
    return SimpleNamespace(**names)


def normal(*shape):
    return np.random.default_rng(shape).standard_normal(shape, np.float32)


def assert_close(actual, expected):
    np.testing.assert_allclose(actual, np.asarray(expected), rtol=1e-4, atol=1e-5)


def symbolic(shape, dtype=np.float32, scope=None):
    return jax.ShapeDtypeStruct(jax.export.symbolic_shape(shape, scope=scope), dtype)


# A transformer block

WIDTH, HEADS, HEAD = 64, 4, 16
WEIGHTS = [
    normal(seed + 1, *shape)[0] / 8
    for seed, shape in enumerate([(64, 64)] * 4 + [(64, 128)] * 2 + [(128, 64)])
]


def block(xp, softmax, x, wq, wk, wv, wo, gate, up, down):
    """Llama's layer, in what `torch` and `jax.numpy` have in common."""
    batch, length, _ = x.shape
    positions = xp.arange(length)
    angles = positions[:, None] * 10000 ** (-xp.arange(0, HEAD, 2) / HEAD)
    angles = xp.concatenate([angles, angles], axis=-1)

    def norm(x):
        return x / xp.sqrt((x * x).mean(axis=-1, keepdims=True) + 1e-6)

    def split(x):
        return x.reshape(batch, length, HEADS, HEAD).swapaxes(1, 2)

    def rotate(x):
        halves = [-x[..., HEAD // 2 :], x[..., : HEAD // 2]]
        return x * xp.cos(angles) + xp.concatenate(halves, axis=-1) * xp.sin(angles)

    y = norm(x)
    q, k, v = rotate(split(y @ wq)), rotate(split(y @ wk)), split(y @ wv)
    scores = q @ k.swapaxes(2, 3) / math.sqrt(HEAD)
    scores = xp.where(positions[:, None] >= positions, scores, -math.inf)
    x = x + (softmax(scores, -1) @ v).swapaxes(1, 2).reshape(batch, length, WIDTH) @ wo
    y = norm(x)
    gated = y @ gate
    return x + (gated / (1 + xp.exp(-gated)) * (y @ up)) @ down


class Module(torch.nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, inputs):
        return self.function(*inputs)


def torch_block(*inputs):
    return block(torch, torch.softmax, *inputs)


def jax_block(*inputs):
    return block(jnp, jax.nn.softmax, *inputs)


def tensors(*arrays):
    return [torch.from_numpy(x) for x in arrays]


def count_kernels(function, *inputs):
    return len(re.findall(r"^kernel \d", function.explain(*inputs), re.M))


@pytest.fixture(scope="module")
def kernels_of_the_backend():
    """Tenon's and Inductor's together, when Tenon takes all that it can."""
    from torch._inductor import config, metrics

    from tenon.torch import _op

    counts, load = [], _op.load

    def load_counter(encoded):
        call, function = load(encoded)

        def run(*inputs, **options):
            counts.append(count_kernels(function, *inputs))
            return function(*inputs, **options)

        return call, run

    x, *weights = tensors(normal(3, 37, WIDTH), *WEIGHTS)
    torch._dynamo.mark_dynamic(x, [0, 1])
    options = {"simulate": True, "force": True}
    metrics.reset()
    with pytest.MonkeyPatch.context() as patch, config.patch(fx_graph_cache=False):
        patch.setattr(_op, "load", load_counter)
        torch.compile(torch_block, backend="tenon", options=options)(x, *weights)
    return sum(counts) + metrics.generated_kernel_count


def check_block(text, framework, most_kernels):
    function = tenon.compile(text)
    for batch, length in (3, 37), (1, 4):
        inputs = normal(batch, length, WIDTH), *WEIGHTS
        assert_close(function(*inputs), framework(*inputs))
    assert count_kernels(function, normal(3, 37, WIDTH), *WEIGHTS) <= most_kernels


def test_a_block_from_pytorch(manual, kernels_of_the_backend):
    sizes = {0: torch.export.Dim("batch"), 1: torch.export.Dim("length")}
    text = manual.from_torch(
        Module(torch_block),
        tensors(normal(2, 5, WIDTH), *WEIGHTS),
        dynamic_shapes=[[sizes] + [None] * len(WEIGHTS)],
    )
    check_block(text, lambda *x: torch_block(*tensors(*x)), kernels_of_the_backend)


def test_a_block_from_jax(manual, kernels_of_the_backend):
    text = manual.from_jax(jax_block, symbolic("b, t, 64"), *WEIGHTS)
    check_block(text, jax.jit(jax_block), kernels_of_the_backend)


# Single ops


def torch_ops(x, ids):
    heads = x[:, None]
    return (
        F.embedding(ids, x[0]),
        x.gather(1, ids[:, :, None].expand(-1, -1, 8)),
        x.flip(1).argmax(1),
        F.pad(x[:, 1::2], (2, -1), value=3),
        x.roll(2, 1).var((0, 1)),
        F.layer_norm(x, [8]),
        F.scaled_dot_product_attention(heads, heads, heads, is_causal=True),
        torch.cat([x, x[:, :1]], 1),
    )


def test_ops_from_pytorch(manual):
    def make(batch, length):
        return normal(batch, length, 8), np.arange(batch * 3).reshape(batch, 3) % length

    batch, length = torch.export.Dim.DYNAMIC, torch.export.Dim.DYNAMIC
    text = manual.from_torch(
        Module(torch_ops),
        tensors(*make(2, 5)),
        dynamic_shapes=[[{0: batch, 1: length}, {0: batch}]],
    )
    inputs = make(3, 7)
    expected = torch_ops(*tensors(*inputs))
    for pair in zip(tenon.compile(text)(*inputs), expected, strict=True):
        assert_close(*pair)


JAX_OPS = {
    "argmax": lambda x, i: jnp.argmax(jnp.where(x > 1.5, jnp.nan, x.round()), 1),
    "unsigned_argmin": lambda x, i: jnp.argmin(i.astype(np.uint8) * 70 - 9),
    "concatenate": lambda x, i: jnp.concatenate([x, x[:, :2], x[:, :0], -x], 1),
    "roll": lambda x, i: jnp.roll(x, 2, 1)[:, : (x.shape[1] - 1) // 2],
    "flip": lambda x, i: x[::-1, ::-2],
    "pad": lambda x, i: jnp.pad(x, [(0, 0), (1, 2), (0, 1)], constant_values=x.max()),
    "pad_by_a_size": lambda x, i: jnp.pad(x, [(0, 0), (0, x.shape[0]), (0, 0)]),
    "take": lambda x, i: x[:, i],
    "take_along_axis": lambda x, i: jnp.take_along_axis(x, i[:, None, None], 1),
    "dynamic_slice": lambda x, i: jax.lax.dynamic_slice_in_dim(x, i.sum(), 2, 1),
    "dynamic_update_slice": lambda x, i: jax.lax.dynamic_update_slice(
        x, -x[:1, :2], (i[0], i.max(), 0)
    ),
    "mean": lambda x, i: x.reshape(-1, 8).mean(0),
    "triangle": lambda x, i: jnp.tril(jnp.einsum("bik,bjk->bij", x, x)),
}


@pytest.mark.parametrize("name", JAX_OPS)
@pytest.mark.parametrize("sizes", ["3, 7", "b, t"])
def test_ops_from_jax(manual, name, sizes):
    def function(x, i):  # JAX drops an unused input.
        return JAX_OPS[name](x, i), x[0, 0, 0] + i[0]

    scope = jax.export.SymbolicScope(["t >= 3"] if "t" in sizes else [])
    shapes = symbolic(sizes + ", 8", scope=scope), symbolic(sizes[0], np.int32, scope)
    inputs = normal(3, 7, 8), np.int32([1, 0, 2])
    result, _ = tenon.compile(manual.from_jax(function, *shapes))(*inputs)
    assert_close(result, jax.jit(function)(*inputs)[0])


def test_jax_s_conditions_on_sizes_are_checked(manual):
    function = tenon.compile(manual.from_jax(jnp.sum, symbolic("2 * n")))
    assert function(np.ones(6, np.float32)) == 6
    with pytest.raises(ValueError, match="assert"):
        function(np.ones(7, np.float32))


def test_a_model_from_onnx(manual, tmp_path):
    from onnx.reference import ReferenceEvaluator

    model = onnx.parser.parse_model("""
    <ir_version: 10, opset_import: ["" : 21]>
    f (uint8[6, 8] table, float scale, uint8 zero, int64[N] ids, float[8] gain)
        => (float[N, 1] total, int64[N, 1] last) <int64[1] axes = {1}> {
      weights = DequantizeLinear(table, scale, zero)
      rows = Gather(weights, ids)
      normed = LayerNormalization(rows, gain)
      logits = LogSoftmax(normed)
      total = ReduceL2(logits, axes)
      last = ArgMax<axis = 1, select_last_index = 1>(rows)
    }""")
    onnx.save(model, tmp_path / "model.onnx")
    inputs = {
        "table": (np.arange(48).reshape(6, 8) ** 2 % 5 * 60).astype(np.uint8),
        "scale": np.array(0.5, np.float32),
        "zero": np.array(130, np.uint8),
        "ids": np.int64([5, -2, 0]),
        "gain": normal(8),
    }
    results = tenon.compile(manual.from_onnx(tmp_path / "model.onnx"))(*inputs.values())
    for pair in zip(results, ReferenceEvaluator(model).run(None, inputs), strict=True):
        assert_close(*pair)


# What is refused


@pytest.mark.parametrize(
    "function, message",
    [
        (lambda x: jnp.convolve(x, x[:3]), "no convolutions.*leave this op to"),
        (jnp.cumsum, "sliding windows"),
        (lambda x: jnp.abs(x * 1j), "no complex numbers.*real and imaginary"),
        (jnp.sort, "stablehlo.sort.*must stay with the framework"),
        (jnp.linalg.cholesky, "must stay with the framework"),
    ],
)
def test_refusals_give_the_way_out(manual, function, message):
    shape = (4, 4) if function is jnp.linalg.cholesky else (8,)
    text = manual.from_jax(function, normal(*shape))
    with pytest.raises((NotImplementedError, ValueError), match=message):
        tenon.compile(text)


def test_stablehlo_that_was_not_lowered():
    text = jax.jit(jnp.abs).lower(normal(3)).as_text()
    with pytest.raises(ValueError, match="with --stablehlo-legalize-to-linalg first"):
        tenon.compile(text)


def test_bytecode_from_a_newer_mlir(manual):
    from torch_mlir import ir

    text = manual.from_torch(Module(torch.matmul), tensors(normal(3, 3), normal(3, 3)))
    bytecode = io.BytesIO()
    with ir.Context():
        ir.Module.parse(text).operation.write_bytecode(bytecode)
    with pytest.raises(ValueError, match=r"newer MLIR.*save the program as text"):
        tenon.compile(bytecode.getvalue())
