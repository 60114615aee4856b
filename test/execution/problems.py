"""Small programs, and schedules that lead them down every path of each generator."""

from support import (
    arg_reduction,
    contraction,
    data_for,
    elementwise,
    integers,
    operands,
    place,
    reduction,
)


def _product(op, m, n, k, dtype="f32", result=""):
    return contraction(op, result), operands(op, m, n, k, dtype)


def _reduction(kind, shape, axes, dtype="f32", offset=0):
    x = place(data_for(kind, shape, axes, dtype), offset=offset)
    return reduction(kind, axes), [x]


def _argmax(shape, axis, dtype="f32"):
    return arg_reduction("max", axis), [integers(shape, dtype, largest=100)]


def _elementwise(shape, dtype, op):
    # Padding keeps the axes apart.
    x = integers((*shape[:-1], shape[-1] + 16), dtype)[..., :-16]
    return elementwise(op), [x, integers(shape, dtype, seed=1)]


def _transposed_product(m, n, k):
    return contraction("matmul"), [place(x.T).T for x in operands("matmul", m, n, k)]


# Each gives a builder's function and its inputs.
PROBLEMS = {
    "add": lambda: _elementwise((11, 48), "f32", "arith.addf"),
    "add_odd": lambda: _elementwise((37, 67), "f16", "arith.addf"),
    "xor_bytes": lambda: _elementwise((3, 5, 80), "i8", "arith.xori"),
    "xor_line": lambda: _elementwise((1031,), "i8", "arith.xori"),
    "tiny_k": lambda: _product("matmul", 19, 48, 3),
    "tiny_k_odd": lambda: _product("matmul", 67, 65, 7),
    "tiny_k_long": lambda: _product("matmul", 7, 4099, 2),
    "tiny_batch": lambda: _product("batch_matmul", 3, 4, 2),
    "sum_rows": lambda: _reduction("add", (7, 1040), [1]),
    "sum_rows_f64": lambda: _reduction("add", (5, 1040), [1], "f64"),
    "sum_rows_odd": lambda: _reduction("add", (19, 1031), [1], "f16", offset=1),
    "sum_apart": lambda: _reduction("add", (9, 5, 48), [0, 2], "i16"),
    "sum_columns": lambda: _reduction("add", (263, 48), [0]),
    "sum_columns_odd": lambda: _reduction("add", (3, 131, 33), [1], "bf16"),
    "sum_columns_late": lambda: _reduction("add", (67, 48), [0], "f16", offset=3),
    "max_columns_odd": lambda: _reduction("max", (70, 67), [0], offset=1),
    "max_rows": lambda: _reduction("max", (7, 1040), [1], "bf16"),
    "any": lambda: _reduction("any", (9, 8208), [1], "i1"),
    "all": lambda: _reduction("all", (9, 8208), [1], "i1"),
    "any_odd": lambda: _reduction("any", (19, 4099), [1], "i1", offset=3),
    "any_columns": lambda: _reduction("any", (263, 80), [0], "i1"),
    "any_columns_odd": lambda: _reduction("any", (41, 77), [0], "i1", offset=5),
    "argmax_rows": lambda: _argmax((5, 1040), 1),
    "argmax_rows_odd": lambda: _argmax((9, 1031), 1, "f16"),
    "argmax_columns": lambda: _argmax((263, 20), 0, "f64"),
    "argmax_columns_odd": lambda: _argmax((2, 67, 21), 1, "f16"),
    "dot": lambda: _product("dot", 1, 1, 8208),
    "matvec": lambda: _product("matvec", 19, 1, 1040, "bf16", "f32"),
    "matvec_odd": lambda: _product("matvec", 19, 1, 1031, "f16"),
    "vecmat": lambda: _product("vecmat", 1, 80, 263, "f16"),
    "tiny_n": lambda: _product("matmul", 19, 5, 528),
    "tiny_n_odd": lambda: _product("matmul", 37, 7, 263),
    "tiny_m": lambda: _product("matmul", 3, 80, 131),
    "tiny_m_odd": lambda: _product("matmul", 3, 81, 131, "bf16", "f32"),
    "matmul": lambda: _product("matmul", 64, 32, 48, "f16"),
    "matmul_odd": lambda: _product("matmul", 33, 65, 31),
    "matmul_transposed": lambda: _transposed_product(36, 63, 33),
    "matmul_i8": lambda: _product("matmul", 31, 33, 65, "i8", "i32"),
    "batch_f64": lambda: _product("batch_matmul", 17, 9, 20, "f64"),
}

_TABLE = """
add               map    threads=64
add               map    threads=64 vector=4 rows=3
add               map    threads=128 vector=16 rows=2
add_odd           map    threads=64 rows=4
add_odd           map    threads=64 vector=8 peel=16
add_odd           map    threads=128 vector=2 rows=3 peel=128
xor_bytes         map    threads=64 vector=16 rows=2
xor_line          map    threads=64 vector=16 peel=32
tiny_k            map    threads=64 vector=4 rows=4
tiny_k_odd        map    threads=64 rows=5
tiny_k_odd        map    threads=64 vector=4 rows=2 peel=128
tiny_k_long       map    threads=64 vector=2 peel=8
tiny_k_long       map    threads=128 vector=4 rows=3 peel=128
tiny_batch        map    threads=64 vector=2 rows=2

sum_rows          row    threads=64 lanes=1
sum_rows          row    threads=64 lanes=8 vector=4 unroll=2 rows=2
sum_rows          row    threads=128 lanes=32 vector=2 unroll=4 rows=3
sum_rows          row    threads=256 lanes=128 vector=8 rows=4
sum_rows          row    threads=1024 lanes=1024 unroll=2
sum_rows          row    threads=64 lanes=16 vector=4 splits=3
sum_rows          row    threads=64 lanes=1 rows=3 splits=20
sum_rows          row    threads=64 lanes=64 splits=100
sum_rows          row    threads=128 lanes=64 rows=3 splits=5 combine=tagged
sum_rows          row    threads=64 lanes=64 splits=132 combine=tagged
sum_rows_f64      row    threads=128 lanes=128 vector=2 splits=3
sum_rows_f64      row    threads=64 lanes=32 splits=7 combine=tagged
sum_rows_odd      row    threads=64 lanes=32 unroll=4
sum_rows_odd      row    threads=64 lanes=4 vector=8 peel=true
sum_rows_odd      row    threads=128 lanes=64 vector=4 rows=2 peel=true splits=3
sum_apart         row    threads=64 lanes=16 vector=8 unroll=2
sum_apart         row    threads=64 lanes=8 vector=2 splits=4
max_rows          row    threads=128 lanes=128 vector=2 splits=3 combine=tagged
any               row    threads=64 lanes=16 vector=16 unroll=4
any               row    threads=64 lanes=64 vector=16 splits=5 combine=vote
all               row    threads=128 lanes=128 vector=4 splits=3 combine=vote
all               row    threads=64 lanes=32 vector=8 splits=3 combine=tagged
any_odd           row    threads=64 lanes=64 vector=16 peel=true splits=2 combine=vote
any_odd           row    threads=64 lanes=8 vector=16 rows=2 peel=true splits=3
argmax_rows       row    threads=128 lanes=128 vector=4 rows=2
argmax_rows       row    threads=64 lanes=32 vector=2 unroll=2 splits=3
argmax_rows       row    threads=64 lanes=64 splits=9 combine=tagged
argmax_rows_odd   row    threads=64 lanes=16 vector=8 peel=true splits=2
dot               row    threads=64 lanes=64 splits=129 combine=tagged
dot               row    threads=64 lanes=64 splits=129
matvec            row    threads=128 lanes=64 vector=8 unroll=2 rows=2
matvec_odd        row    threads=64 lanes=32 vector=8 rows=2 peel=true
tiny_n            row    threads=64 lanes=32 vector=4 rows=2 columns=5
tiny_n            row    threads=128 lanes=128 rows=3 columns=2 splits=2
tiny_n_odd        row    threads=64 lanes=64 unroll=2 rows=8 columns=7
tiny_n_odd        row    threads=64 lanes=16 vector=4 rows=4 columns=7 peel=true
sum_columns       row    threads=64 lanes=32
matmul_odd        row    threads=64 lanes=4 rows=2 columns=4

sum_columns       column threads=64 lanes=64 unroll=4
sum_columns       column threads=64 lanes=4 vector=4 unroll=2
sum_columns       column threads=256 lanes=32 vector=2
sum_columns       column threads=256 lanes=128
sum_columns       column threads=64 lanes=1 vector=16
sum_columns       column threads=128 lanes=8 vector=4 splits=3
sum_columns       column threads=64 lanes=64 vector=2 splits=40
sum_columns       column threads=128 lanes=8 vector=2 splits=5 combine=tagged
sum_columns_odd   column threads=64 lanes=16 unroll=8 splits=2
any_columns       column threads=128 lanes=4 vector=16 unroll=2
any_columns       column threads=64 lanes=8 vector=8 splits=3
any_columns       column threads=64 lanes=1 splits=3 combine=vote
argmax_columns    column threads=128 lanes=8 vector=2 splits=3
argmax_columns    column threads=128 lanes=4 splits=4 combine=tagged
vecmat            column threads=128 lanes=8 vector=8 unroll=4 splits=2
tiny_m            column threads=64 lanes=16 vector=4 columns=3
tiny_m            column threads=128 lanes=32 columns=2 splits=3
sum_rows          column threads=64 lanes=8
sum_columns_odd   column threads=64 lanes=4 vector=8 unroll=2 peel=true
sum_columns_odd   column threads=128 lanes=16 vector=8 unroll=4 peel=true splits=3
sum_columns_late  column threads=64 lanes=32 vector=8 unroll=4 peel=true
sum_columns_late  column threads=64 lanes=2 vector=2 peel=true
max_columns_odd   column threads=64 lanes=8 vector=4 peel=true splits=2 combine=tagged
any_columns_odd   column threads=128 lanes=8 vector=16 peel=true
any_columns_odd   column threads=64 lanes=8 vector=8 unroll=3 peel=true splits=2
argmax_columns_odd column threads=64 lanes=8 vector=8 unroll=3 peel=true
tiny_m_odd        column threads=64 lanes=8 vector=4 unroll=2 columns=3 peel=true
tiny_m_odd        column threads=128 lanes=16 vector=8 columns=2 peel=true splits=2

matmul            tile   m=32 n=32 k=16 thread_m=4 thread_n=4
matmul            tile   m=64 n=64 k=8 thread_m=8 thread_n=8
matmul_odd        tile   m=16 n=32 k=8 thread_m=1 thread_n=2
matmul_odd        tile   m=8 n=8 k=32 thread_m=2 thread_n=2
matmul_transposed tile   m=32 n=16 k=4 thread_m=4 thread_n=1
matmul_i8         tile   m=32 n=32 k=16 thread_m=2 thread_n=4
batch_f64         tile   m=16 n=16 k=8 thread_m=2 thread_n=2
matvec_odd        tile   m=16 n=4 k=64 thread_m=1 thread_n=1
"""


def attribute(generator, fields):
    return f"#tenon.{generator}<{', '.join(fields)}>"


# Pairs of a problem's name and a schedule that is legal for it on every chip.
FORCED = [
    (problem, attribute(generator, fields))
    for problem, generator, *fields in map(str.split, filter(None, _TABLE.splitlines()))
]
