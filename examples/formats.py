"""Quantised formats that Tenon knows nothing about, in a few lines each.

Each function gives the matrix that `F.linear` takes. Under
`torch.compile(backend="tenon")` it runs inside the product.
"""

import torch

from tenon.torch.formats import Tensor, scaled, unpack

E2M1 = (0.0, 0.5, 1.0, 1.5, 2.0, 3.0, 4.0, 6.0)


def _e2m1(packed: Tensor, dtype: torch.dtype) -> Tensor:
    values = [*E2M1, *(-x for x in E2M1)]
    table = torch.tensor(values, dtype=dtype, device=packed.device)
    return table[unpack(packed, 4).int()]


def mxfp4(packed: Tensor, scales: Tensor, dtype: torch.dtype) -> Tensor:
    """Bytes [N, K/2], and a power of two for each 32, as bytes [N, K/32]."""
    return scaled(_e2m1(packed, dtype), scales.view(torch.float8_e8m0fnu).to(dtype))


def nvfp4(packed: Tensor, scales: Tensor, scale: Tensor, dtype: torch.dtype) -> Tensor:
    """Bytes [N, K/2], an e4m3 for each 16, and an f32 for the tensor."""
    return scaled(_e2m1(packed, torch.float32), scales.float() * scale).to(dtype)


def nf4(packed: Tensor, absmax: Tensor, table: Tensor, dtype: torch.dtype) -> Tensor:
    """bitsandbytes' bytes [N, K/2], an f32 for each 64, and 16 values in f32."""
    codes = torch.stack([packed >> 4, packed & 15], -1).flatten(1)
    return scaled(table[codes.int()], absmax).to(dtype)


def q4_0(blocks: Tensor, dtype: torch.dtype) -> Tensor:
    """GGUF's bytes [N, K/32, 18]: an f16, 16 codes in low nibbles, 16 in high."""
    scales, packed = blocks[..., :2].view(torch.float16), blocks[..., 2:]
    codes = torch.cat([packed & 15, packed >> 4], -1)
    return ((codes.float() - 8) * scales).flatten(1).to(dtype)


def q8_0(blocks: Tensor, dtype: torch.dtype) -> Tensor:
    """GGUF's bytes [N, K/32, 34]: an f16, then 32 signed codes."""
    scales, codes = blocks[..., :2].view(torch.float16), blocks[..., 2:]
    return (codes.view(torch.int8).float() * scales).flatten(1).to(dtype)
