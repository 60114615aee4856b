"""How quantised weights lie in checkpoints, as plain PyTorch.

Each decoder gives the matrix that `F.linear` takes, of N outputs by K inputs, in the
type of its scales. Compiled by Tenon, it runs inside the product that reads it.
"""

from typing import Any, TypeAlias

import torch

Tensor: TypeAlias = Any
Block: TypeAlias = tuple[int, int]
"""The rows and columns that share a scale. The last blocks may be cut short."""


def unpack(words: Tensor, bits: int) -> Tensor:
    """Cuts each integer along the last axis into unsigned fields, low bits first."""
    width = 8 * words.dtype.itemsize
    shifts = torch.arange(0, width, bits, dtype=words.dtype, device=words.device)
    return ((words.unsqueeze(-1) >> shifts) & ((1 << bits) - 1)).flatten(-2)


def _spread(values: Tensor, block: Block | None, shape: Any, groups: Tensor) -> Tensor:
    """From one value for each block, a matrix that broadcasts to `shape`."""
    if groups is not None:
        return values.T.index_select(0, groups).T
    for axis, (count, size) in enumerate(zip(values.shape, shape, strict=False)):
        if count not in (1, size):
            repeats = block[axis] if block else size // count
            values = values.repeat_interleave(repeats, axis).narrow(axis, 0, size)
    return values


def scaled(
    codes: Tensor,
    scales: Tensor,
    zeros: Tensor | int | None = None,
    *,
    block: Block | None = None,
    groups: Tensor = None,
) -> Tensor:
    """`(codes - zeros) * scales`, for integers or 8-bit floats.

    Args:
        codes: [N, K].
        scales: One for the tensor, or a matrix with one for each row, group or block.
        zeros: A number, or a tensor like `scales`.
        block: Needed only if it does not divide the matrix.
        groups: [K], the column of `scales` for each one of `codes`, if they are
            not in order. Checkpoints call it `g_idx`.
    """
    values = codes.to(scales.dtype)
    if isinstance(zeros, int):
        values = values - zeros
    elif zeros is not None:
        values = values - _spread(zeros.to(scales.dtype), block, codes.shape, groups)
    return values * _spread(scales, block, codes.shape, groups)


def pack_quantized(
    packed: Tensor,
    scales: Tensor,
    zeros: Tensor = None,
    *,
    bits: int = 4,
    columns: int | None = None,
    block: Block | None = None,
    groups: Tensor = None,
) -> Tensor:
    """compressed-tensors' words [N, K/8], scales [N, K/g] and zeros [N/8, K/g].

    Zeros may also be signed bytes like the scales. `columns` is K, if the last word of
    a row is not full.
    """
    codes, offset = unpack(packed, bits)[:, :columns], 1 << (bits - 1)
    if zeros is None:
        zeros = offset
    elif zeros.dtype == packed.dtype:
        zeros = unpack(zeros.T, bits).T[: len(codes)]
    else:
        zeros = zeros.int() + offset
    return scaled(codes, scales, zeros, block=block, groups=groups)


def gptq(
    qweight: Tensor,
    scales: Tensor,
    qzeros: Tensor,
    *,
    bits: int = 4,
    version: int = 1,
    block: Block | None = None,
    groups: Tensor = None,
) -> Tensor:
    """Words [K/8, N], scales [K/g, N] and zeros [K/g, N/8], which version 1 holds
    minus 1."""
    zeros = unpack(qzeros, bits).T
    zeros = zeros + 1 if version == 1 else zeros
    return scaled(unpack(qweight.T, bits), scales.T, zeros, block=block, groups=groups)


def awq(
    qweight: Tensor, scales: Tensor, qzeros: Tensor, *, block: Block | None = None
) -> Tensor:
    """Words [K, N/8], scales [K/g, N] and zeros [K/g, N/8]. A word has its even
    columns in its low half."""

    def interleaved(words: Tensor) -> Tensor:
        return unpack(words, 4).unflatten(1, (-1, 2, 4)).mT.flatten(1).T

    return scaled(interleaved(qweight), scales.T, interleaved(qzeros), block=block)


def tile_packed(words: Tensor, scales_and_zeros: Tensor) -> Tensor:
    """What `aten._weight_int4pack_mm` reads on NVIDIA's GPUs, and torchao calls
    `tile_packed_to_4d`: words [N/8, K/128, 32, 4], and pairs [K/g, N, 2].

    Each of the 32 lanes has the operands of two matrix instructions in a word: a
    pair of neighbours in every 8 columns, of which the odd one is in the high half.
    """
    tiles, spans, _, depth = words.shape
    # tile, span, row, lane of the row, word, odd, eight
    codes = unpack(words, 4).reshape(tiles, spans, 8, 4, depth, 2, 4)
    codes = codes.permute(0, 2, 1, 4, 6, 3, 5).reshape(8 * tiles, -1)
    scales, zeros = (
        _spread(x.T, None, codes.shape, None) for x in scales_and_zeros.unbind(2)
    )
    return torch.addcmul(zeros, codes.to(scales.dtype) - 8, scales)
