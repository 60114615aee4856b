"""Checkpoints that the formats' own packages quantise, pack and decode.

Each writer takes a model and a folder. It leaves the model with the weights that the
package decodes from that folder.
"""

import copy
import importlib
import importlib.util
import json
import sys
import types
from pathlib import Path
from unittest import mock

import pytest
import torch

INSTALLED = str(Path(__file__).resolve().parents[2] / "build/formats")


def package(name):
    """Or a module of one."""
    if torch.__version__ < "2.11":
        pytest.skip("the formats' packages need PyTorch 2.11")
    if INSTALLED not in sys.path:
        sys.path.append(INSTALLED)
    return pytest.importorskip(name, reason=f"needs {name}, as ./dev test installs it")


def _module(name, *, without=()):
    """Skips the `__init__` of its packages, which need an older transformers."""
    package("accelerate")
    top, *parts = name.split(".")
    if top not in sys.modules and not importlib.util.find_spec(top):
        pytest.skip(f"needs {top}, as ./dev test installs it")
    for depth in range(len(parts)):
        if (parent := ".".join([top, *parts[:depth]])) not in sys.modules:
            spec = importlib.util.find_spec(parent)
            sys.modules[parent] = importlib.util.module_from_spec(spec)
    sys.modules.update({unused: mock.Mock() for unused in without})
    # AutoGPTQ sets flags, which PyTorch forbids once its own tests' data is imported.
    with torch.backends.__allow_nonbracketed_mutation():
        return importlib.import_module(name)


def layers(model):
    """The linear ones, but for the head."""
    return {
        name: module
        for name, module in model.named_modules()
        if type(module).__name__ in ("Linear", "Conv1D") and name != "lm_head"
    }


def edit_config(folder, edit):
    config = json.loads((folder / "config.json").read_text())
    edit(config)
    (folder / "config.json").write_text(json.dumps(config))


def _save(model, packed, folder, settings, **options):
    model = copy.deepcopy(model)
    for name, layer in packed.items():
        model.set_submodule(name, layer)
    model.save_pretrained(folder, **options)
    edit_config(folder, lambda config: config.update(quantization_config=settings))


def compressed_tensors(model, folder, groups, ignore=("lm_head",)):
    ct = package("compressed_tensors")
    q = package("compressed_tensors.quantization")
    config = q.QuantizationConfig(config_groups=groups, ignore=[*ignore])
    packed = copy.deepcopy(model)
    q.apply_quantization_config(packed, config)
    quantised = [n for n, x in packed.named_modules() if hasattr(x, "weight_scale")]
    for layer in map(packed.get_submodule, quantised):
        args, w = layer.quantization_scheme.weights, layer.weight.data
        rows, columns = args.block_structure or (1, args.group_size or w.shape[1])
        rows = len(w) if args.strategy == "tensor" else rows
        high, low = (
            sign * torch.max_pool2d(sign * w[None], (rows, columns), ceil_mode=True)[0]
            for sign in (1, -1)
        )
        scale, zero = q.utils.calculate_qparams(low, high, args)
        layer.weight_scale.data = scale.reshape(layer.weight_scale.shape)
        if hasattr(layer, "weight_zero_point"):
            layer.weight_zero_point.data = zero.reshape(layer.weight_scale.shape)
    compressor = ct.ModelCompressor.from_pretrained_model(packed)
    compressor.compress_model(packed)
    packed.save_pretrained(folder)
    compressor.update_config(folder)
    compressor.decompress_model(packed)
    for name in quantised:
        model.get_submodule(name).weight = packed.get_submodule(name).weight


def gptq(model, folder, bits=4, group_size=128, desc_act=False):
    algorithm = _module("auto_gptq.quantization.gptq").GPTQ
    linear = _module("auto_gptq.nn_modules.qlinear.qlinear_cuda").QuantLinear
    solvers = {name: algorithm(layer) for name, layer in layers(model).items()}
    hooks = [
        x.layer.register_forward_hook(lambda _, a, y, x=x: x.add_batch(a[0], y))
        for x in solvers.values()
    ]
    model(torch.randint(model.config.vocab_size, (2, 32)))
    for hook in hooks:
        hook.remove()

    packed = {}
    for name, solver in solvers.items():
        layer, n, k = solver.layer, solver.rows, solver.columns
        solver.quantizer.configure(bits, perchannel=True, sym=False)
        with mock.patch("torch.cuda.synchronize"):
            found = solver.fasterquant(group_size=group_size, actorder=desc_act)
        own = packed[name] = linear(bits, group_size, k, n, layer.bias is not None)
        own.pack(layer, *found)
        with mock.patch("torch.matmul", wraps=torch.matmul) as matmul:
            own(torch.zeros(1, k, dtype=torch.float16))
        decoded = matmul.call_args.args[1]
        layer.weight.data = decoded if hasattr(layer, "nf") else decoded.T.contiguous()
    settings = {"bits": bits, "group_size": group_size, "desc_act": desc_act}
    _save(model, packed, folder, settings | {"quant_method": "gptq", "sym": False})


def awq(model, folder, group_size=64, **options):
    linear = _module("awq.modules.linear.gemm", without=["awq.modules.triton.gemm"])
    unused = "awq.utils.calib_data", "awq.quantize.scale"
    sys.modules["awq.modules.linear"].__getattr__ = lambda _: linear.WQLinear_GEMM
    quantizer = _module("awq.quantize.quantizer", without=unused).AwqQuantizer
    settings = types.SimpleNamespace(group_size=group_size, zero_point=True, w_bit=4)
    packed = {}
    for name, layer in layers(model).items():
        found = quantizer.pseudo_quantize_tensor(settings, layer.weight.data)
        layer.weight.data, scales, zeros = (
            found[0],
            *(x.T.contiguous() for x in found[1:]),
        )
        with mock.patch.object(linear, "get_best_device", return_value="cpu"):
            own = packed[name] = linear.WQLinear_GEMM.from_linear(
                layer, 4, group_size, False, scales, zeros
            )
        decoded = linear.dequantize_gemm(
            own.qweight, own.qzeros, own.scales, 4, group_size
        )
        layer.weight.data = decoded.T.contiguous()
    settings = {"bits": 4, "group_size": group_size, "zero_point": True}
    _save(
        model,
        packed,
        folder,
        settings | {"quant_method": "awq", "version": "gemm"},
        **options,
    )
