"""Many GPUs are torch.distributed's job. Here two processes stand for them."""

import copy

import pytest
import torch
import torch.distributed as dist
from torch import nn
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.tensor import DTensor
from torch.distributed.tensor.parallel import (
    ColwiseParallel,
    RowwiseParallel,
    parallelize_module,
)

import tenon.torch
from backend_support import (
    assert_all_taken,
    compiled,
    count_products,
    count_reductions,
    record_programs,
)


def step(model, x):
    x = x.clone().requires_grad_()
    y = model(x)
    y.backward(torch.arange(y.numel()).view(y.shape).sin())
    values = [y, x.grad, *(parameter.grad for parameter in model.parameters())]
    return [v.full_tensor() if isinstance(v, DTensor) else v + 0 for v in values]


def run_rank(rank, meeting_place):
    store = dist.FileStore(meeting_place, 2)
    dist.init_process_group("gloo", store=store, rank=rank, world_size=2)
    torch.manual_seed(0)
    layers = [nn.LayerNorm(16), nn.Linear(16, 48), nn.GELU(), nn.Linear(48, 16)]
    model, x = nn.Sequential(*layers), torch.randn(6, 16)
    plan = {"1": ColwiseParallel(), "3": RowwiseParallel()}
    sharded = parallelize_module(
        copy.deepcopy(model), init_device_mesh("cpu", [2]), plan
    )

    ran = record_programs(setattr)
    with tenon.torch.report() as report:
        torch.testing.assert_close(step(compiled(sharded), x), step(model, x))
    assert_all_taken(report)
    assert (count_products(ran), count_reductions(ran)) == (6, 11)
    assert "tensor<24x16xf32>" in "".join(ran)  # Half of a weight.
    dist.destroy_process_group()


@pytest.mark.deep
def test_a_tensor_parallel_mlp(tmp_path, monkeypatch):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    torch.multiprocessing.spawn(run_rank, [str(tmp_path / "store")], nprocs=2)
