"""Prints a kernel that runs one matrix instruction, and a CHECK line for its output.

The matrices are dealt to the lanes by the vendors' formulas, not by Tenon's tables.
An element is named (row, k) in A, (k, column) in B and (row, column) in C.
"""

import random
import struct
import sys
from itertools import product


def ptx(a_count, a, b, rows=16):
    """The PTX ISA gives places by i, groupID and threadID_in_group."""

    def deal(count, place):
        return [
            [place(i, lane >> 2, lane % 4) for i in range(count)] for lane in range(32)
        ]

    def c(i, g, t):
        return g if i < 2 else g + 8, t * 2 + (i & 1)

    return deal(a_count, a), deal(a_count * 8 // rows, b), deal(rows // 4, c)


M16N8K16 = ptx(
    8,
    lambda i, g, t: (
        g if i < 2 or 4 <= i < 6 else g + 8,
        t * 2 + (i & 1) + (8 if i >= 4 else 0),
    ),
    lambda i, g, t: (t * 2 + (i & 1) + (8 if i >= 2 else 0), g),
)
M16N8K32 = ptx(
    16,
    lambda i, g, t: (
        g if i < 4 or 8 <= i < 12 else g + 8,
        t * 4 + (i & 3) + (16 if i >= 8 else 0),
    ),
    lambda i, g, t: (t * 4 + (i & 3) + (16 if i >= 4 else 0), g),
)
M16N8K8 = ptx(
    4,
    lambda i, g, t: (g if i in (0, 2) else g + 8, t if i in (0, 1) else t + 4),
    lambda i, g, t: (t if i == 0 else t + 4, g),
)
M8N8K4 = ptx(1, lambda i, g, t: (g, t), lambda i, g, t: (t, g), rows=8)


def amd(depth, factor, total):
    """AMD's calculator gives an element's lanes, and its position in their registers.

    `factor` is for A[i][k] and B[k][i] alike.
    """

    def deal(rows, columns, holders):
        lanes = {}
        for place in product(range(rows), range(columns)):
            numbers, position = holders(*place)
            for lane in numbers:
                lanes.setdefault(lane, {})[position] = place
        return [
            [held[i] for i in range(len(held))] for _, held in sorted(lanes.items())
        ]

    a, b = deal(16, depth, factor), deal(depth, 16, lambda k, j: factor(j, k))
    return a, b, deal(16, 16, total)


def mfma(depth, per_lane):
    return amd(
        depth,
        lambda i, k: ([16 * (k // per_lane) + i], k % per_lane),
        lambda i, j: ([16 * (i // 4) + j], i % 4),
    )


def rdna4(factor):
    return amd(16, factor, lambda i, j: ([16 * (i // 8) + j], i % 8))


MFMA_F64 = amd(
    4, lambda i, k: ([16 * k + i], 0), lambda i, j: ([16 * (i % 4) + j], i // 4)
)
RDNA3 = amd(
    16, lambda i, k: ([i, i + 16], k), lambda i, j: ([(16 * i) % 32 + j], i // 2)
)
RDNA4_16 = rdna4(
    lambda i, k: ([16 * (k // 4 % 2) + i], 2 * (2 * (k // 8) + k // 2 % 2) + k % 2)
)
RDNA4_8 = rdna4(lambda i, k: ([16 * (k // 8) + i], 4 * (k // 4 % 2) + k % 4))

INSTRUCTIONS = {
    "mma.m16n8k16.f16": ("f16", M16N8K16),
    "mma.m16n8k16.bf16": ("bf16", M16N8K16),
    "mma.m16n8k32.s8": ("i8", M16N8K32),
    "mma.m16n8k8.tf32": ("f32", M16N8K8),
    "mma.m8n8k4.f64": ("f64", M8N8K4),
    "mma.m16n8k8.f64": ("f64", M16N8K8),
    "mfma.f32.16x16x16f16": ("f16", mfma(16, 4)),
    "mfma.f32.16x16x16f16.gfx90a": ("f16", mfma(16, 4)),
    "mfma.f32.16x16x8bf16": ("bf16", mfma(8, 2)),
    "mfma.f32.16x16x16bf16.1k": ("bf16", mfma(16, 4)),
    "mfma.f32.16x16x16bf16.1k.gfx90a": ("bf16", mfma(16, 4)),
    "mfma.i32.16x16x16i8": ("i8", mfma(16, 4)),
    "mfma.i32.16x16x32.i8": ("i8", mfma(32, 8)),
    "mfma.f32.16x16x8.xf32": ("f32", mfma(8, 2)),
    "mfma.f32.16x16x32.f16": ("f16", mfma(32, 8)),
    "mfma.f32.16x16x32.bf16": ("bf16", mfma(32, 8)),
    "mfma.i32.16x16x64.i8": ("i8", mfma(64, 16)),
    "mfma.f64.16x16x4f64": ("f64", MFMA_F64),
    "wmma.f32.16x16x16.f16": ("f16", RDNA3),
    "wmma.f32.16x16x16.bf16": ("bf16", RDNA3),
    "wmma.i32.16x16x16.iu8": ("i8", RDNA3),
    "wmma.f32.16x16x16.f16.gfx12": ("f16", RDNA4_16),
    "wmma.f32.16x16x16.bf16.gfx12": ("bf16", RDNA4_16),
    "wmma.i32.16x16x16.iu8.gfx12": ("i8", RDNA4_8),
    "mma.m16n8k32.f32.e4m3.e5m2.f32": ("e4m3 e5m2", M16N8K32),
    "mfma.f32.16x16x32.bf8.fp8": ("e5m2fnuz e4m3fnuz", mfma(32, 8)),
    "mfma.f32.16x16x32.fp8.bf8.gfx950": ("e4m3 e5m2", mfma(32, 8)),
    "wmma.f32.16x16x16.bf8.fp8": ("e5m2 e4m3", RDNA4_8),
}


def float8(fraction_bits, bias):
    """The encoding of a small integer."""

    def encode(x):
        exponent = abs(x).bit_length() - 1
        significand = x and (abs(x) << fraction_bits >> exponent)
        magnitude = x and (exponent + bias - 1 << fraction_bits) + significand
        return bytes([128 * (x < 0) + magnitude])

    return encode


ENCODINGS = {
    "i8": lambda x: struct.pack("<b", x),
    "i32": lambda x: struct.pack("<i", x),
    "e4m3": float8(3, 7),
    "e5m2": float8(2, 15),
    "e4m3fnuz": float8(3, 8),
    "e5m2fnuz": float8(2, 16),
    "f16": lambda x: struct.pack("<e", x),
    "bf16": lambda x: struct.pack("<f", x)[2:],
    "f32": lambda x: struct.pack("<f", x),
    "f64": lambda x: struct.pack("<d", x),
}


def to_words(matrix, lanes, dtype):
    data = b"".join(ENCODINGS[dtype](matrix[at]) for lane in lanes for at in lane)
    return [word for (word,) in struct.iter_unpack("<i", data)]


def main(name):
    dtypes, (a_lanes, b_lanes, c_lanes) = INSTRUCTIONS[name]
    dtype, other = dtypes.split()[0], dtypes.split()[-1]
    limit = 128 if dtype == other else 8
    total = {"i8": "i32", "f64": "f64"}.get(dtype, "f32")
    bits = 64 if dtype == "f64" else 32
    numbers = random.Random(0)
    a, b, c = (
        {at: numbers.randrange(-limit, limit) for lane in lanes for at in lane}
        for lanes in (a_lanes, b_lanes, c_lanes)
    )
    steps = {k for _, k in a}
    d = {(i, j): c[i, j] + sum(a[i, k] * b[k, j] for k in steps) for i, j in c}
    print("// CHECK: output:", *to_words(d, c_lanes, total), end="{{$}}\n")

    pointer = "!llvm.ptr<1>"
    constants, loads, types = [], [], []
    for operand, words, element in [
        ("a", to_words(a, a_lanes, dtype), f"i{bits}"),
        ("b", to_words(b, b_lanes, other), f"i{bits}"),
        ("c", to_words(c, c_lanes, total), total),
    ]:
        types.append(f"vector<{len(words) * 32 // bits // len(c_lanes)}x{element}>")
        constants.append(f"""
  llvm.mlir.global internal constant @{operand}(dense<{words}>
      : tensor<{len(words)}xi32>) {{addr_space = 1 : i32, alignment = 4}}
      : !llvm.array<{len(words)} x i32>""")
        loads.append(f"""
    %{operand}.all = llvm.mlir.addressof @{operand} : {pointer}
    %{operand}.own = llvm.getelementptr %{operand}.all[%lane]
        : ({pointer}, i32) -> {pointer}, {types[-1]}
    %{operand} = llvm.load %{operand}.own {{alignment = 4}}
        : {pointer} -> {types[-1]}""")
    print(f"""gpu.module @m {{{"".join(constants)}
  gpu.func @k(%in: {pointer}, %out: {pointer}, %mailbox: {pointer}) kernel {{
    %thread = gpu.thread_id x
    %lane = arith.index_cast %thread : index to i32{"".join(loads)}
    %d = tenon.mma "{name}" %a, %b, %c : {", ".join(types)}
    %to = llvm.getelementptr %out[%lane] : ({pointer}, i32) -> {pointer}, {types[2]}
    llvm.store %d, %to {{alignment = 4}} : {types[2]}, {pointer}
    gpu.return
  }}
}}""")


main(sys.argv[1])
