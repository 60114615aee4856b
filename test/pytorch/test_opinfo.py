"""PyTorch's own samples of the products, reductions and norms, with gradients.

The simulator gets a seeded few of each op and type; a GPU, or `--all-samples`, all.
"""

import functools
import random

import pytest
import torch
from torch._functorch.aot_autograd import aot_function, make_boxed_func
from torch.utils._pytree import tree_flatten, tree_unflatten

import tenon.torch
from backend_support import compiled, count_products, count_reductions
from tenon.torch._decompositions import decompositions
from tenon.torch._pass import take_regions
from tenon.torch._program import ELEMENT_TYPES, is_minifloat

PRODUCTS = "mm bmm addmm baddbmm mv addmv dot matmul nn.functional.linear".split()  # noqa: SIM905
REDUCTIONS = "sum prod mean var amax amin argmax argmin any all".split()  # noqa: SIM905
NORMS = ["softmax", "nn.functional.layer_norm"]


@functools.cache
def variants(name):
    pytest.importorskip("expecttest", reason="PyTorch's samples need expecttest")
    from torch.testing._internal.common_methods_invocations import op_db

    return [info for info in op_db if info.name == name]


def samples_of(name, dtype, place):
    """Each with its op, as it is and with strides that are not contiguous."""
    kind = torch.device(place).type
    for info in variants(name):
        if dtype in info.supported_dtypes(kind):
            with_gradients = dtype in info.supported_backward_dtypes(kind)
            for sample in info.sample_inputs(
                place, dtype, requires_grad=with_gradients and info.supports_autograd
            ):
                yield info.op, sample
                yield info.op, sample.noncontiguous()


class Case:
    """A sample as a function of its tensors."""

    def __init__(self, op, sample):
        self.summary = sample.summary()
        leaves, structure = tree_flatten((sample.input, sample.args, sample.kwargs))
        places = [i for i, leaf in enumerate(leaves) if isinstance(leaf, torch.Tensor)]
        self.tensors = [leaves[place] for place in places]

        def function(*tensors):
            given = dict(zip(places, tensors, strict=True))
            merged = [given.get(place, leaf) for place, leaf in enumerate(leaves)]
            first, args, kwargs = tree_unflatten(merged, structure)
            return op(first, *args, **kwargs)

        self.function = function
        self.is_empty = any(tensor.numel() == 0 for tensor in self.tensors)

    def evaluate(self, function, widen=False):
        """The result, followed by the gradients of a fixed weighting of it."""
        tensors = [
            (x.double() if widen and x.is_floating_point() else x)
            .detach()
            .requires_grad_(x.requires_grad)
            for x in self.tensors
        ]
        result = function(*tensors)
        if not result.requires_grad:
            return [result]
        weights = torch.arange(result.numel(), device=result.device) % 5 - 1.5
        wanted = [x for x in tensors if x.requires_grad]
        weights = weights.to(result.dtype).view(result.shape)
        return [result, *torch.autograd.grad(result, wanted, weights)]

    def check(self, function):
        eager = self.evaluate(self.function)
        exact = self.evaluate(self.function, widen=True)
        for values in zip(self.evaluate(function), eager, exact, strict=True):
            try:
                assert_as_accurate(*(value.detach() for value in values))
            except AssertionError as error:
                raise AssertionError(f"{self.summary}: {error}") from None


def assert_as_accurate(ours, eager, exact):
    """PyTorch's default tolerance around the f64 result, plus what sums lose.

    That is eager's own largest error twice over, or a few f32 roundings of the
    largest element: either may be lucky on a small sample.
    """
    assert ours.dtype == eager.dtype
    if not ours.is_floating_point() or not ours.numel():
        return torch.testing.assert_close(ours, eager, rtol=0, atol=0)
    exact = exact.to(ours.dtype)
    rtol, atol = torch.testing._comparison.default_tolerances(ours)

    def largest(x):
        return x.double().nan_to_num(0, 0, 0).abs().max().item()

    rounding = min(torch.finfo(ours.dtype).eps, torch.finfo(torch.float32).eps)
    atol += max(2 * largest(eager - exact), 4 * rounding * largest(exact))
    torch.testing.assert_close(ours, exact, rtol=rtol, atol=atol, equal_nan=True)


def lowered(function, decisions):
    """Traced as Inductor would, but with what Tenon leaves run eagerly."""

    def compiler(module, _):
        decisions.extend(take_regions(module.graph, simulate=True, force=True))
        module.recompile()
        return make_boxed_func(module)

    return aot_function(function, compiler, decompositions=decompositions())


def assert_ran_in_tenon(case, decisions, programs):
    if not case.is_empty:
        assert count_products(programs) + count_reductions(programs), case.summary
        assert all(decision.taken for decision in decisions), (case.summary, decisions)


@pytest.mark.parametrize(
    "dtype",
    [dtype for dtype in ELEMENT_TYPES if not is_minifloat(dtype)],
    ids=lambda dtype: str(dtype)[6:],
)
@pytest.mark.parametrize("name", PRODUCTS + REDUCTIONS + NORMS)
def test_samples(name, dtype, place, ran, pytestconfig, record_property):
    cases = [Case(*pair) for pair in samples_of(name, dtype, place)]
    if not cases:
        pytest.skip("PyTorch lacks this op for this type")
    if place == "cpu" and not pytestconfig.getoption("--all-samples"):
        first = random.Random(f"{name} {dtype}").randrange(len(cases))
        cases = [cases[first], cases[(first + len(cases) // 2 | 1) % len(cases)]]

    for case in cases:
        decisions = []
        ran.clear()
        case.check(lowered(case.function, decisions))
        assert_ran_in_tenon(case, decisions, ran)
    record_property("samples", len(cases))
    record_property("empty", sum(case.is_empty for case in cases))


@pytest.mark.parametrize("name", PRODUCTS + REDUCTIONS + NORMS)
def test_the_largest_sample_through_torch_compile(name, place, ran):
    cases = [Case(*pair) for pair in samples_of(name, torch.float32, place)]
    case = max(reversed(cases), key=lambda case: min(map(torch.numel, case.tensors)))
    with tenon.torch.report() as report:
        case.check(compiled(case.function))
    assert not case.is_empty
    assert_ran_in_tenon(case, report.decisions, ran)


@pytest.mark.deep
@pytest.mark.parametrize("name", [*PRODUCTS, "einsum"])
def test_what_batch_invariance_traces_otherwise(name, place):
    cases = [Case(*pair) for pair in samples_of(name, torch.float32, place)]
    for case in random.Random(name).sample(cases, min(len(cases), 6)):
        torch._dynamo.reset()
        case.check(compiled(case.function, batch_invariant=True))
