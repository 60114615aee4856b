"""What a checkpoint's `quantization_config` says of each linear layer."""

import abc
import dataclasses
import functools
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, Self, TypeAlias

import torch

from tenon.torch._layers import AwqLinear, GptqLinear, PackQuantizedLinear, ScaledLinear

FLOATS = torch.float16, torch.bfloat16, torch.float32, torch.float64
_WORDS, _INDICES = (torch.int32,), (torch.int32, torch.int64)


class Stored(NamedTuple):
    """What a checkpoint may hold as one tensor."""

    shapes: Sequence[tuple[int, ...]]
    dtypes: Sequence[Any]
    is_required: bool = True


def _parts(size: int, part: int | None) -> int:
    return -(-size // (part or size))


@dataclasses.dataclass(frozen=True)
class Scheme(abc.ABC):
    """How one layer of `n` outputs and `k` inputs is stored."""

    bits: int
    columns: int | None
    """So many share a scale. None is all of them."""
    reorders: bool = False
    """Whether a tensor says which do."""
    rows: int | None = 1
    """As `columns`."""

    @abc.abstractmethod
    def tensors(self, n: int, k: int) -> dict[str, Stored]: ...

    @abc.abstractmethod
    def _layer(self) -> Callable[..., Any]: ...

    def layer(
        self, n: int, k: int, tensors: Mapping[str, Any], bias: Any = None
    ) -> Any:
        block = self.rows or n, self.columns or k
        return self._layer()(
            (n, k), tensors, bias, bits=self.bits, block=block, reorders=self.reorders
        )

    def words(self, count: int) -> int:
        return _parts(count * self.bits, 32)

    def ordered_by(self, groups: Any, name: str) -> Self:
        """A `g_idx` that is in order need not be read."""
        plain = torch.arange(len(groups), device="cpu") // (self.columns or len(groups))
        groups, last = groups.cpu(), int(plain[-1])
        if (groups == plain).all() or ((groups == -1).all() and not self.reorders):
            return dataclasses.replace(self, reorders=False)
        for bad in groups[(groups < 0) | (groups > last)][:1].tolist():
            raise ValueError(f"{name} names group {bad}, but they are 0 to {last}")
        return dataclasses.replace(self, reorders=True)


@dataclasses.dataclass(frozen=True)
class CompressedTensors(Scheme):
    dtype: Any = torch.int32
    """Of the codes, or of the words into which they are packed."""
    is_symmetric: bool = True

    def tensors(self, n: int, k: int) -> dict[str, Stored]:
        grid = _parts(n, self.rows), _parts(k, self.columns)
        grids = [grid] if self.rows else [(1,), (), grid]
        found = {
            "weight_scale": Stored(grids, FLOATS),
            "weight_g_idx": Stored([(k,)], _INDICES, self.reorders),
        }
        zeros = Stored(grids, [self.dtype, torch.int8], not self.is_symmetric)
        if self.dtype != torch.int32:
            found["weight"] = Stored([(n, k)], [self.dtype])
        else:
            found["weight_packed"] = Stored([(n, self.words(k))], _WORDS)
            found["weight_shape"] = Stored([(2,)], _INDICES, False)
            zeros = zeros._replace(shapes=[(self.words(n), grid[1]), *grids])
        return found | {"weight_zero_point": zeros}

    def _layer(self) -> Callable[..., Any]:
        layer = PackQuantizedLinear if self.dtype == torch.int32 else ScaledLinear
        return functools.partial(layer, is_symmetric=self.is_symmetric)


@dataclasses.dataclass(frozen=True)
class Gptq(Scheme):
    version: int = 1

    def tensors(self, n: int, k: int) -> dict[str, Stored]:
        groups = _parts(k, self.columns)
        return {
            "qweight": Stored([(k * self.bits // 32, n)], _WORDS),
            "qzeros": Stored([(groups, n * self.bits // 32)], _WORDS),
            "scales": Stored([(groups, n)], FLOATS),
            "g_idx": Stored([(k,)], _INDICES, self.reorders),
        }

    def _layer(self) -> Callable[..., Any]:
        return functools.partial(GptqLinear, version=self.version)


@dataclasses.dataclass(frozen=True)
class Awq(Scheme):
    def tensors(self, n: int, k: int) -> dict[str, Stored]:
        groups = _parts(k, self.columns)
        return {
            "qweight": Stored([(k, self.words(n))], _WORDS),
            "qzeros": Stored([(groups, self.words(n))], _WORDS),
            "scales": Stored([(groups, n)], FLOATS),
        }

    def _layer(self) -> Callable[..., Any]:
        return AwqLinear


Chooser: TypeAlias = Callable[[str], Scheme | None]
"""Takes the name of a linear layer whose tensors are not those of a dense one."""


class _Settings:
    """An object in a JSON file, in which null is as good as absent."""

    def __init__(self, values: Any, path: str) -> None:
        if not isinstance(values, Mapping):
            raise ValueError(f"{path} must be an object, not {values!r}")
        self.values = {key: x for key, x in values.items() if x is not None}
        self.path = path

    def _place(self, key: str) -> str:
        return f"{self.path}{': ' if self.path.endswith('.json') else '.'}{key}"

    def within(self, key: str) -> "_Settings":
        return _Settings(self.values.get(key, {}), self._place(key))

    def read(
        self, key: str, accepts: Callable[[Any], bool], wanted: str, default: Any = None
    ) -> Any:
        if (value := self.values.get(key, default)) is None:
            raise ValueError(f"{self.path} has no {key}, which must be {wanted}")
        if not accepts(value):
            raise ValueError(
                f"{self._place(key)} is {value!r}, but Tenon reads {wanted}"
            )
        return value

    def choice(self, key: str, known: Sequence[Any], default: Any = None) -> Any:
        def normal(value: Any) -> Any:
            return value.lower() if isinstance(value, str) else value

        wanted = " or ".join(map(repr, known))
        value = self.read(key, lambda x: normal(x) in known, wanted, default)
        return known[known.index(normal(value))]

    def flag(self, key: str, default: bool) -> bool:
        return bool(self.choice(key, [True, False], default))

    def group_size(self, key: str, default: int | None = None) -> int | None:
        wanted = "a positive integer, or -1 for whole rows"
        size = self.read(key, lambda x: _is_size(x) or x == -1, wanted, default)
        return None if size == -1 else int(size)

    def names(self, key: str) -> list[str]:
        def accepts(x: Any) -> bool:
            return isinstance(x, list) and all(isinstance(name, str) for name in x)

        return list(self.read(key, accepts, "a list of names"))

    def matches(self, pattern: str, name: str) -> bool:
        try:
            return bool(re.match(pattern, name))
        except re.error as error:
            raise ValueError(
                f"{self.path} has the pattern {pattern!r}: {error}"
            ) from None


def _is_size(value: Any) -> bool:
    return type(value) is int and value > 0


def _config_group(group: _Settings, default_format: Any) -> Scheme | None:
    if "weights" not in group.values:
        return None
    known = "pack-quantized", "int-quantized", "float-quantized", "naive-quantized"
    is_packed = group.choice("format", known, default_format) == "pack-quantized"
    weights = group.within("weights")
    kind = weights.choice("type", ["int"] if is_packed else ["int", "float"], "int")
    bits = weights.choice("num_bits", [2, 4, 8] if kind == "int" else [8], 8)
    dtype = torch.int8 if kind == "int" else torch.float8_e4m3fn

    size = weights.values.get("group_size")
    implied = "tensor" if size is None else "channel" if size == -1 else "group"
    rows: int | None = 1
    columns = None
    match weights.choice("strategy", ["tensor", "channel", "group", "block"], implied):
        case "group":
            columns = weights.group_size("group_size")
        case "block":
            rows, columns = weights.read(
                "block_structure",
                lambda x: isinstance(x, list) and [*map(_is_size, x)] == [True, True],
                "two positive integers",
            )
        case "tensor":
            rows = None
    return CompressedTensors(
        bits,
        columns,
        reorders=weights.values.get("actorder") in ("group", "dynamic", True),
        rows=rows,
        dtype=torch.int32 if is_packed else dtype,
        is_symmetric=weights.flag("symmetric", True),
    )


def _compressed_tensors(settings: _Settings) -> Chooser:
    settings.within("sparsity_config").choice("format", ["dense"], "dense")
    if settings.within("transform_config").values.get("config_groups"):
        raise ValueError(f"{settings.path} has a transform_config, which Tenon lacks")
    groups = settings.within("config_groups")
    if not groups.values:
        raise ValueError(f"{settings.path} has no config_groups")
    schemes = {
        target: _config_group(group, settings.values.get("format"))
        for group in map(groups.within, groups.values)
        for target in group.names("targets")
    }
    # A name goes before a pattern, and that before a class.
    targets = sorted(schemes, key=lambda x: (x == "Linear", x.startswith("re:"), x))

    def matches(target: str, name: str) -> bool:
        if target.startswith("re:"):
            return settings.matches(target.removeprefix("re:"), name)
        return target in (name, "Linear")

    return lambda name: next((schemes[x] for x in targets if matches(x, name)), None)


def _gptq(settings: _Settings) -> Chooser:
    def scheme(x: _Settings) -> Scheme:
        x.choice("is_marlin_format", [False], False)
        key = "checkpoint_format" if "checkpoint_format" in x.values else "format"
        return Gptq(
            x.choice("bits", [2, 4, 8]),
            x.group_size("group_size", -1),
            reorders=x.flag("desc_act", False),
            version=1 + (x.choice(key, ["gptq", "gptq_v2"], "gptq") == "gptq_v2"),
        )

    usual, dynamic = scheme(settings), settings.within("dynamic")

    def choose(name: str) -> Scheme:
        for pattern in (x for x in dynamic.values if not x.startswith("-:")):
            if dynamic.matches(pattern.removeprefix("+:"), name):
                own = dynamic.within(pattern)
                return scheme(_Settings(settings.values | own.values, own.path))
        return usual

    return choose


def _awq(settings: _Settings) -> Chooser:
    is_old = "w_bit" in settings.values
    settings.choice(
        "format" if "format" in settings.values else "version", ["gemm"], "gemm"
    )
    settings.choice("zero_point", [True], True)
    scheme = Awq(
        settings.choice("w_bit" if is_old else "bits", [4]),
        settings.group_size("q_group_size" if is_old else "group_size", 128),
    )
    return lambda _: scheme


_METHODS = {"compressed-tensors": _compressed_tensors, "gptq": _gptq, "awq": _awq}


def read_schemes(values: Any, path: str, default_method: str | None) -> Chooser:
    """`path` says where the values are from."""
    settings = _Settings(values, path)
    return _METHODS[settings.choice("quant_method", [*_METHODS], default_method)](
        settings
    )
