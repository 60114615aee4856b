"""Seeded graphs whose gradients give away what the backward pass computed.

A graph is a chain of layers and one or two *probes*. A probe combines a value with a
tensor of its own, whose gradient must then agree with the forward result in a way
that no rounding excuses.
"""

import random

import torch
import torch.nn.functional as F
from torch.testing import assert_close
from torch.utils.checkpoint import checkpoint

WIDTH = 24

# Each takes the latest value, an earlier one, a matrix and a vector.
LAYERS = {
    "product": lambda x, y, w, s: x @ w,
    "linear": lambda x, y, w, s: F.linear(x, w, s),
    "scale": lambda x, y, w, s: x * s,
    "affine": lambda x, y, w, s: x * s + y,
    "temperature": lambda x, y, w, s: x / 0.37,
    "gelu": lambda x, y, w, s: F.gelu(x),
    "tanh": lambda x, y, w, s: 0.5 * x * (1 + torch.tanh(0.8 * (x + 0.04 * x**3))),
    "gate": lambda x, y, w, s: F.silu(x) * y,
    "relu": lambda x, y, w, s: x.relu(),
    "ties": lambda x, y, w, s: x.clamp(max=0.3),
    "cast": lambda x, y, w, s: (x.float() * 1.1).to(x.dtype),
    "softmax": lambda x, y, w, s: x.softmax(-1) * 5,
    "layer_norm": lambda x, y, w, s: F.layer_norm(x, [WIDTH], s),
    "rms_norm": lambda x, y, w, s: x * (x * x + 0.01).mean(-1, keepdim=True).rsqrt(),
    "flip": lambda x, y, w, s: x.flip(-1) + y,  # Not taken in training.
    "lgamma": lambda x, y, w, s: torch.lgamma(x * x + 1),  # Tenon lacks it.
}
KINKED = {"relu", "ties"}
"""Rounding decides on which side an element falls, and so changes its gradient."""


class Bits:
    def __call__(self, x, t):
        return [x.float() * t]

    def check(self, results, gradient):
        assert torch.equal(gradient, results[0])


class Maximum:
    def __call__(self, x, t):
        return [x.amax(-1).float() * t[:, 0], (x.float() * t).amax(-1)]

    def check(self, results, gradient):
        assert_close(gradient.sum(-1), results[0] + results[1])


class Equality:
    def __call__(self, x, t):
        return [torch.where(x == x.amax(-1, keepdim=True), t, 0)]

    def check(self, results, gradient):
        assert results[0].any(-1).all()
        assert torch.equal(gradient, results[0])


class Router:
    def __call__(self, x, t):
        weight, index = x.float().softmax(-1).topk(2, -1)
        return [weight * t.gather(1, index), index]

    def check(self, results, gradient):
        weight, index = results
        assert_close(gradient, torch.zeros_like(gradient).scatter(1, index, weight))


class LogSumExp:
    def __call__(self, x, t):
        return [((x / 0.07).float() + t).logsumexp(-1)]

    def check(self, results, gradient):
        # The exponent is a difference from the result, which was rounded.
        slack = 1e-5 + 2**-22 * results[0].abs()
        assert ((gradient.sum(-1) - 1).abs() <= slack).all(), gradient.sum(-1)


PROBES = [Bits(), Maximum(), Equality(), Router(), LogSumExp()]


class Graph:
    def __init__(self, seed):
        rng = random.Random(seed)
        self.dtype = rng.choice([torch.bfloat16, torch.float16, torch.float32])
        self.rows = rng.choice([4, 40, 96])
        self.is_checkpointed = rng.random() < 0.5
        self.layers = rng.choices([*LAYERS], k=rng.randint(1, 4))
        self.layers.insert(rng.randint(0, 1), rng.choice(["product", "linear"]))
        self.earlier = [rng.randint(0, i) for i in range(len(self.layers))]
        self.probes = [(rng.choice(PROBES), len(self.layers))]
        if rng.random() < 0.5:
            self.probes.append((rng.choice(PROBES), rng.randint(1, len(self.layers))))

    def __str__(self):
        probes = [f"{type(probe).__name__} of {at}" for probe, at in self.probes]
        return f"{vars(self) | {'probes': probes}}"

    @property
    def is_smooth(self):
        kinds = {type(probe) for probe, _ in self.probes}
        return kinds == {Bits} and KINKED.isdisjoint(self.layers)

    def operands(self, place):
        """The input, the matrix and the vector."""
        x, w = torch.randn(self.rows, WIDTH), torch.randn(WIDTH, WIDTH) / WIDTH**0.5
        return [t.to(place, self.dtype) for t in (x, w, 1 + torch.randn(WIDTH) / 4)]

    def _forward(self, x, w, s, *own):
        values = [x]
        for name, earlier in zip(self.layers, self.earlier, strict=True):
            values.append(LAYERS[name](values[-1], values[earlier], w, s))
        return [probe(values[at], own[i]) for i, (probe, at) in enumerate(self.probes)]

    def forward(self, *tensors):
        if self.is_checkpointed:
            return checkpoint(self._forward, *tensors, use_reentrant=False)
        return self._forward(*tensors)

    def differentiate(self, forward, operands):
        """The operands' gradients, once each probe is satisfied."""
        own = [torch.ones_like(operands[0], dtype=torch.float32) for _ in self.probes]
        if self.is_smooth:  # Or a softmax at the end would have no gradient.
            for t in own:
                t[:, ::2] = -1
        tensors = [x.detach().requires_grad_() for x in (*operands, *own)]
        results = forward(*tensors)
        floats = [x for each in results for x in each if x.requires_grad]
        gradients = torch.autograd.grad(
            floats, tensors, [*map(torch.ones_like, floats)], materialize_grads=True
        )
        for (probe, _), each, gradient, t in zip(
            self.probes, results, gradients[3:], own, strict=True
        ):
            probe.check([x.detach() for x in each], gradient * t)
        return gradients[:3]
