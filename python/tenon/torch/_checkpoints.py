"""Loads a folder of quantised weights into a model of transformers."""

import collections
import json
import re
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import safetensors.torch
import torch
import transformers
from torch.nn.modules.module import register_module_parameter_registration_hook
from transformers.conversion_mapping import get_model_conversion_mapping
from transformers.core_model_loading import WeightRenaming, rename_source_key
from transformers.pytorch_utils import Conv1D

from tenon.torch._layers import QuantizedLinear
from tenon.torch._schemes import FLOATS, Chooser, Scheme, Stored, read_schemes

_OWN_FILES = {"quantize_config.json": "gptq", "quant_config.json": "awq"}
"""Where the settings were before config.json had them."""
_UNUSED = re.compile(
    r"\.((input|output|q|k|v)_(scale|zero_point)|inv_freq|position_ids|masked_bias)$"
    r"|\.(attn|attention)\.bias$"
)
"""Activations are not quantised, and the others are constants that models now make."""
_SCALES = re.compile(r"(.*)\.(scales|weight_\w*(scale|zero_point)\w*)")


def _read_json(path: Path) -> Any:
    try:
        return json.loads(path.read_bytes())
    except ValueError as error:
        raise ValueError(f"{path} is not valid JSON: {error}") from None


def _schemes(folder: Path, config: Any) -> Chooser:
    for key in ("quantization_config", "compression_config"):
        if (values := getattr(config, key, None)) is not None:
            return read_schemes(values, f"{folder / 'config.json'}: {key}", None)
    for name, method in _OWN_FILES.items():
        if (path := folder / name).exists():
            return read_schemes(_read_json(path), str(path), method)
    raise ValueError(f"{folder / 'config.json'} has no quantization_config")


def _files(folder: Path) -> list[Path]:
    for index in sorted(folder.glob("*.safetensors.index.json"))[:1]:
        match _read_json(index):
            case {"weight_map": dict(places)}:
                return [folder / name for name in sorted({*map(str, places.values())})]
        raise ValueError(f"{index} has no weight_map")
    usual = [*folder.glob("model.safetensors")]
    if files := usual or sorted(folder.glob("[!.]*.safetensors")):
        return files
    raise FileNotFoundError(f"{folder} has no .safetensors file")


class _Tensors:
    """Those of a folder that the model has yet to take."""

    def __init__(self, folder: Path, device: Any) -> None:
        self.folder = folder
        self.left: dict[str, Any] = {}
        for path in _files(folder):
            try:
                tensors = safetensors.torch.load_file(path, str(device))
            except safetensors.SafetensorError as error:
                raise ValueError(f"{path} is damaged: {error}") from None
            for name in sorted(tensors.keys() & self.left.keys())[:1]:
                raise ValueError(f"{name} is both in {path} and in another file")
            self.left |= tensors

    def rename(self, model: Any) -> None:
        """To the model's names: they may have changed, or it may have gained a head."""
        changes = get_model_conversion_mapping(model)
        renamings = [x for x in changes if isinstance(x, WeightRenaming)]
        keys = {name.rpartition(".")[2] for name in self.left}
        places = {
            f"{name}.{key}": True for name, _ in model.named_modules() for key in keys
        }
        self.left = {
            rename_source_key(name, renamings, [], model.base_model_prefix, places)[
                0
            ]: x
            for name, x in self.left.items()
        }

    def quantised_layers(self) -> set[str]:
        """Those that have more than a dense weight and a bias."""
        return {
            name.rpartition(".")[0]
            for name, x in self.left.items()
            if not (name.endswith((".weight", ".bias")) and x.dtype in FLOATS)
            if not _UNUSED.search(name)
        }

    def take(self, name: str, wanted: Stored) -> Any:
        """None if it is absent, and may be."""
        if (tensor := self.left.pop(name, None)) is None:
            if wanted.is_required:
                raise ValueError(f"{self.folder} has no tensor {name}")
            return None
        if tensor.dtype not in wanted.dtypes:
            types = " or ".join(map(str, dict.fromkeys(wanted.dtypes)))
            raise ValueError(f"{name} in {self.folder} is {tensor.dtype}, not {types}")
        if tensor.shape not in wanted.shapes:
            raise ValueError(
                f"{name} in {self.folder} has the shape {[*tensor.shape]}, "
                f"but the configuration asks for {[*wanted.shapes[0]]}"
            )
        return tensor

    def check_rest(self, model: Any) -> None:
        """To ignore the scales of a module would be to compute something else."""
        names = sorted(name for name in self.left if not _UNUSED.search(name))
        modules = dict(model.named_modules())
        for name in names:
            if (scales := _SCALES.fullmatch(name)) and scales[1] in modules:
                raise ValueError(f"{name} in {self.folder} belongs to no known scheme")
        if names:
            message = f"{len(names)} tensors of {self.folder} are unused, such as"
            warnings.warn(f"{message} {names[0]}", stacklevel=4)


def _without_parameters(config: Any, dtype: Any) -> Any:
    """Its buffers are real, as checkpoints lack those that the model computes."""

    def to_meta(module: Any, name: str, parameter: Any) -> Any:
        return None if parameter.is_meta else _frozen(parameter.to("meta"))

    known = [getattr(transformers, name, None) for name in config.architectures or []]
    build = next(
        (each._from_config for each in known if each),
        transformers.AutoModelForCausalLM.from_config,
    )
    with register_module_parameter_registration_hook(to_meta), torch.device("cpu"):
        return build(config, dtype=dtype)


def _frozen(tensor: Any) -> Any:
    return torch.nn.Parameter(tensor, requires_grad=False)


def _linear_layers(model: Any) -> Iterator[tuple[str, Any, int, int]]:
    """With their outputs and inputs."""
    for name, module in [*model.named_modules()]:
        if isinstance(module, torch.nn.Linear):
            yield name, module, module.out_features, module.in_features
        elif isinstance(module, Conv1D):
            yield name, module, module.nf, len(module.weight)


def _take_weight(
    tensors: _Tensors, name: str, scheme: Scheme, n: int, k: int
) -> tuple[Scheme, dict[str, Any]]:
    found = {}
    for key, wanted in scheme.tensors(n, k).items():
        if (tensor := tensors.take(f"{name}.{key}", wanted)) is not None:
            found[key] = tensor
            if key.endswith("g_idx"):
                scheme = scheme.ordered_by(tensor, f"{name}.{key} in {tensors.folder}")
            elif key == "weight_shape" and (shape := tensor.tolist()) != [n, k]:
                raise ValueError(
                    f"{name}.{key} in {tensors.folder} is {shape}, "
                    f"but the configuration asks for {[n, k]}"
                )
    return scheme, found


def _quantize(model: Any, tensors: _Tensors, choose: Chooser, dtype: Any) -> None:
    quantised = tensors.quantised_layers()
    for name, dense, n, k in _linear_layers(model):
        if name in quantised and (scheme := choose(name)):
            scheme, found = _take_weight(tensors, name, scheme, n, k)
            # Some packers give every layer a bias.
            wanted = Stored([(n,)], FLOATS, dense.bias is not None)
            bias = tensors.take(f"{name}.bias", wanted)
            bias = None if bias is None else _frozen(bias.to(dtype))
            if dense is model.get_output_embeddings():
                model.config.tie_word_embeddings = False
                model.all_tied_weights_keys = {}
            model.set_submodule(name, scheme.layer(n, k, found, bias))


def _fill(model: Any, tensors: _Tensors) -> None:
    """All that is not quantised. One tensor serves all the names that are tied."""
    ties = collections.defaultdict(list)
    for name, old in model.state_dict(keep_vars=True).items():
        owner, _, key = name.rpartition(".")
        if not isinstance(module := model.get_submodule(owner), QuantizedLinear):
            ties[old].append((name, module, key))
    for old, places in ties.items():
        wanted = Stored([old.shape], FLOATS if old.is_floating_point() else [old.dtype])
        new = None
        for name, module, key in sorted(places, key=lambda x: x[0] not in tensors.left):
            own = tensors.take(name, wanted._replace(is_required=new is None))
            if own is not None and (new is None or not own.to(old.dtype).equal(new)):
                new = own.to(old.dtype)
                new = _frozen(new) if isinstance(old, torch.nn.Parameter) else new
            setattr(module, key, new)


def load(folder: Path, device: Any, dtype: Any) -> Any:
    if not (folder / "config.json").is_file():
        raise FileNotFoundError(f"{folder} is no folder with a config.json")
    if dtype not in (None, *FLOATS):
        raise TypeError(f"dtype must be a float type of 16 bits or more, not {dtype!r}")
    config = transformers.AutoConfig.from_pretrained(folder, trust_remote_code=False)
    choose = _schemes(folder, config)
    device = torch.get_default_device() if device is None else torch.device(device)
    tensors = _Tensors(folder, device)
    stored = (x.dtype for name, x in tensors.left.items() if name.endswith(".weight"))
    dtype = dtype or config.dtype or next((x for x in stored if x in FLOATS), FLOATS[0])

    try:
        model = _without_parameters(config, dtype)
    except KeyError as error:
        raise ValueError(
            f"{folder / 'config.json'} has {error}, which transformers does not know"
        ) from error
    tensors.rename(model)
    _quantize(model, tensors, choose, dtype)
    _fill(model, tensors)
    tensors.check_rest(model)
    if model.can_generate() and (folder / "generation_config.json").exists():
        model.generation_config = transformers.GenerationConfig.from_pretrained(folder)
    return model.to(device).eval()
