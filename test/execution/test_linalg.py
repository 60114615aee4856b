"""Programs in linalg, as frameworks lower to it, against NumPy."""

import re

import numpy as np
import pytest

from support import NAMES, integers, matrix, place, run


def type_of(x, static=False):
    sizes = "".join(f"{n}x" if static or n == 1 else "?x" for n in x.shape)
    return f"tensor<{sizes}{NAMES[x.dtype]}>"


def wrap(op, ins, outs, static):
    """A function of all the operands. `op` has `{}` where they go."""

    def declare(prefix, arrays):
        return {f"%{prefix}{i}": type_of(x, static) for i, x in enumerate(arrays)}

    def listed(operands):
        return f"{', '.join(operands)} : {', '.join(operands.values())}"

    ins, outs = declare("in", ins), declare("out", outs)
    results = {name.replace("out", "result"): type for name, type in outs.items()}
    operands = f"ins({listed(ins)}) outs({listed(outs)})"
    types = ", ".join(outs.values())
    return f"""
    func.func @f({", ".join(f"{n}: {t}" for n, t in (ins | outs).items())})
        -> ({types}) {{
      {", ".join(results)} = {op.replace("{}", operands).replace("TYPES", types)}
      return {listed(results)}
    }}"""


def affine_maps(subscripts):
    """Indexing maps for subscripts such as `mk,k->m`. A digit is a constant index."""
    loops = ", ".join(find_loops(subscripts))
    operands = re.split(",|->", subscripts)
    maps = [f"affine_map<({loops}) -> ({', '.join(axes)})>" for axes in operands]
    return f"indexing_maps = [{', '.join(maps)}]"


def find_loops(subscripts):
    return sorted({letter for letter in subscripts if letter.isalpha()})


def generic(device, subscripts, body, ins, outs, static=False, **options):
    """In `body`, the elements of the operands are %a, %b, ... in order."""
    kept = subscripts.split("->")[-1]
    iterators = ", ".join(
        '"parallel"' if loop in kept else '"reduction"'
        for loop in find_loops(subscripts)
    )
    arguments = ", ".join(
        f"%{name}: {NAMES[x.dtype]}"
        for name, x in zip("abcdef", [*ins, *outs], strict=False)
    )
    op = f"""linalg.generic {{{affine_maps(subscripts)},
        iterator_types = [{iterators}]}} {{}} {{
      ^bb0({arguments}):
        {body}
      }} -> (TYPES)"""
    return run(device, wrap(op, ins, outs, static), *ins, *outs, **options).results


def named(device, op, ins, out, static=False, **options):
    return run(device, wrap(op, ins, [out], static), *ins, out, **options).result


def operands_for(subscripts, dtype="f32"):
    sizes = {"b": 3, "c": 2, "m": 9, "o": 2, "n": 11, "p": 3, "k": 33, "l": 2, "0": 1}
    return [
        integers(tuple(sizes[axis] for axis in axes), dtype, seed)
        for seed, axes in enumerate(re.split(",|->", subscripts))
    ]


equal = np.testing.assert_array_equal

# Contractions

NAMED_CONTRACTIONS = {
    "matmul": "mk,kn->mn",
    "batch_matmul": "bmk,bkn->bmn",
    "matvec": "mk,k->m",
    "vecmat": "k,kn->n",
    "dot": "k,k->",
    "batch_matvec": "bmk,bk->bm",
    "batch_vecmat": "bk,bkn->bn",
    "batch_reduce_matmul": "bmk,bkn->mn",
    "mmt4d": "mkol,nkpl->mnop",
}


@matrix("name", NAMED_CONTRACTIONS)
def test_named_contractions(device, name):
    a, b, c = operands_for(NAMED_CONTRACTIONS[name])
    result = named(device, f"linalg.{name} {{}} -> TYPES", [a, b], c, kernels=1)
    equal(result, c + np.einsum(NAMED_CONTRACTIONS[name], a, b))


@matrix(
    "subscripts",
    ["km,nk->nm", "mbkl,lnbk->nbm", "bcmok,bckn->bcmon", "bk,bk->b", "kl,lk->"],
)
def test_contract(device, subscripts):
    a, b, c = operands_for(subscripts)
    op = f"linalg.contract {affine_maps(subscripts)} {{}} -> TYPES"
    equal(named(device, op, [a, b], c), c + np.einsum(subscripts, a, b))


def test_a_matmul_whose_maps_transpose_and_broadcast(device):
    a, b, c = operands_for("k,nk->mn")
    maps = [f"affine_map<(m, n, k) -> ({axes})>" for axes in ("k", "n, k", "m, n")]
    op = f"linalg.matmul indexing_maps = [{', '.join(maps)}] {{}} -> TYPES"
    equal(named(device, op, [a, b], c), c + b @ a)


@matrix("cast, view", [("signed", "int8"), ("unsigned", "uint8")])
def test_the_casts_of_a_matmul(device, cast, view):
    a, b, c = operands_for("mk,kn->mn", "i8")
    c = place(c, "i32")
    op = f"linalg.matmul {{cast = #linalg.type_fn<cast_{cast}>}} {{}} -> TYPES"
    expected = c + a.view(view).astype(int) @ b.view(view).astype(int)
    equal(named(device, op, [a, b], c, kernels=1), expected)


def test_a_boolean_matmul(device):
    random = np.random.default_rng(0)
    a, b, c = (place(random.random((9, 9)) < 0.2) for _ in range(3))
    equal(named(device, "linalg.matmul {} -> TYPES", [a, b], c), c | a @ b)


@matrix("precision", ["default", "exact"])
def test_the_initial_value_joins_before_the_rounding(device, precision):
    x, start = place(np.full(300, 16), "f16"), place(-60000, "f16")
    result = named(device, "linalg.dot {} -> TYPES", [x, x], start, precision=precision)
    assert result == 16800


def test_a_product_with_dequantised_weights(device):
    x, w, scale, y = operands_for("mk,nk,n->mn")
    w = place(w, "i8")
    body = """%w = arith.sitofp %b : i8 to f32
        %scaled = arith.mulf %w, %c : f32
        %product = arith.mulf %a, %scaled : f32
        %sum = arith.addf %product, %d : f32
        linalg.yield %sum : f32"""
    (result,) = generic(device, "mk,nk,n->mn", body, [x, w, scale], [y], kernels=1)
    equal(result, y + x @ w.T * scale)


# Reductions


def unsigned(function):
    return lambda a, b: function(a.view(f"u{a.itemsize}"), b.view(f"u{a.itemsize}"))


COMBINERS = {
    ("addf", "f32"): np.add,
    ("mulf", "f32"): np.multiply,
    ("maximumf", "f16"): np.maximum,
    ("minimumf", "f32"): np.minimum,
    ("maxnumf", "f32"): np.fmax,
    ("minnumf", "f64"): np.fmin,
    ("addi", "i8"): np.add,
    ("muli", "i32"): np.multiply,
    ("maxsi", "i32"): np.maximum,
    ("minsi", "i16"): np.minimum,
    ("maxui", "i8"): unsigned(np.maximum),
    ("minui", "i64"): unsigned(np.minimum),
    ("andi", "i32"): np.bitwise_and,
    ("ori", "i1"): np.bitwise_or,
    ("xori", "i32"): np.bitwise_xor,
    ("addi", "i1"): np.bitwise_xor,
    ("maxsi", "i1"): np.bitwise_and,
}


@matrix("combiner, dtype", COMBINERS)
def test_reduce(device, combiner, dtype):
    x, start = integers((2, 37, 2), dtype), integers((37,), dtype, seed=1)
    if "f" in dtype:
        x[0, 0, 0] = x[:, 1:3] = start[2:4] = np.nan
    op = f"linalg.reduce {{ arith.{combiner} }} {{}} dimensions = [0, 2]"
    expected = start
    for terms in x.transpose(0, 2, 1).reshape(4, 37):
        expected = COMBINERS[combiner, dtype](expected, terms).view(x.dtype)
    equal(named(device, op, [x], start), expected)


def test_two_reductions_with_a_prologue_and_kept_axes(device):
    x, mean, total, largest = operands_for("mk,m0->m0,m0")
    body = """%centred = arith.subf %a, %b : f32
        %square = arith.mulf %centred, %centred : f32
        %sum = arith.addf %c, %square : f32
        %max = arith.maximumf %centred, %d : f32
        linalg.yield %sum, %max : f32, f32"""
    results = generic(device, "mk,m0->m0,m0", body, [x, mean], [total, largest])
    equal(results[0], total + ((x - mean) ** 2).sum(1, keepdims=True))
    equal(results[1], np.maximum(largest, (x - mean).max(1, keepdims=True)))


def test_a_maximum_over_nothing_is_its_initial_value(device):
    x, start = integers((5, 0), "f32"), integers((5,), "f32")
    op = "linalg.reduce { arith.maximumf } {} dimensions = [1]"
    equal(named(device, op, [x], start, static=True), start)


@matrix(
    "dtype, combiner, test",
    [
        ("f32", "maximumf", "cmpf ogt"),
        ("f16", "minimumf", "cmpf olt"),
        ("i32", "maxsi", "cmpi sgt"),
    ],
)
def test_an_extremum_with_its_index(device, dtype, combiner, test):
    x, best = integers((9, 70), dtype, largest=30), integers((9,), dtype, largest=5)
    index = place(np.full(9, -1), "i64")
    pick, wins = (
        (np.maximum, np.greater) if "max" in combiner else (np.minimum, np.less)
    )
    best[0] = pick(100, -100)
    if "f" in dtype:
        x[1, 0] = x[2, 9] = x[3, -1] = x[4, 5] = x[4, 50] = best[5] = np.nan
    body = f"""%k = linalg.index 0 : index
        %position = arith.index_cast %k : index to i64
        %best = arith.{combiner} %a, %b : {dtype}
        %wins = arith.{test}, %a, %b : {dtype}
        %index = arith.select %wins, %position, %c : i64
        linalg.yield %best, %index : {dtype}, i64"""
    results = generic(device, "mk->m,m", body, [x], [best, index])
    for k, column in enumerate(x.T):
        best, index = pick(column, best), np.where(wins(column, best), k, index)
    equal(results[0], best)
    equal(results[1], index)


# Each keeps a term %a and its index %i, or the best so far and its index: %b, %c.
CONTESTS = {
    "stablehlo": """%ahead = arith.COMPARE, %b, %a : T
        %nan = arith.DIFFER, %b, %b : T
        %keep = arith.ori %ahead, %nan : i1
        %tie = arith.EQUAL, %b, %a : T
        %earlier = arith.cmpi slt, %c, %i : i64
        %first = arith.andi %tie, %earlier : i1
        %stay = arith.ori %keep, %first : i1
        %best = arith.select %keep, %b, %a : T
        %index = arith.select %stay, %c, %i : i64""",
    "plain": """%wins = arith.COMPARE, %a, %b : T
        %best = arith.select %wins, %a, %b : T
        %index = arith.select %wins, %i, %c : i64""",
}


@matrix("form", CONTESTS)
@matrix(
    "dtype, test",
    [
        ("f32", "ogt"),
        ("bf16", "olt"),
        ("i8", "ugt"),
        ("i16", "slt"),
        ("i1", "ugt"),
        ("i1", "sgt"),
    ],
)
def test_a_contest_by_selects(device, form, dtype, test):
    x, best = integers((9, 70), dtype, largest=9), integers((9,), dtype, largest=9)
    index = place(np.arange(9) * 9, "i64")
    words = {"COMPARE": f"cmpi {test}", "DIFFER": "cmpi ne", "EQUAL": "cmpi eq"}
    if "f" in dtype:
        x[1, 0] = x[2, 9] = x[2, 50] = x[3] = x[4, 5] = best[4] = np.nan
        words = {"COMPARE": f"cmpf {test}", "DIFFER": "cmpf une", "EQUAL": "cmpf oeq"}
    body = f"""%k = linalg.index 0 : index
        %i = arith.index_cast %k : index to i64
        {CONTESTS[form]}
        linalg.yield %best, %index : T, i64"""
    body = re.sub(r"\b[A-Z]+\b", lambda word: words.get(word[0], dtype), body)
    results = generic(device, "mk->m,m", body, [x], [best, index])

    def beats(a, b):
        if test == "ugt":
            a, b = a.view(np.uint8), b.view(np.uint8)
        elif dtype == "i1":
            a, b = -a.astype(int), -b.astype(int)
        with np.errstate(invalid="ignore"):
            return a > b if "gt" in test else a < b

    for k, term in enumerate(x.T.copy()):
        takes = moves = beats(term, best)
        if form == "stablehlo":
            takes = ~beats(best, term) & (best == best)
            moves = takes & ~((best == term) & (index < k))
        best, index = np.where(takes, term, best), np.where(moves, k, index)
    equal(results[0].astype(float), best.astype(float))
    equal(results[1], index)


# Elementwise ops


@matrix("static", [False, True])
def test_permutations_broadcasts_and_several_results(device, static):
    x, y, z, first, second = operands_for("nbm,m0,->bmn,nmb")
    body = """%two = arith.constant 2.0 : f32
        %scale = arith.mulf %two, %c : f32
        %product = arith.mulf %b, %scale : f32
        %sum = arith.addf %a, %product : f32
        %max = arith.maximumf %sum, %e : f32
        linalg.yield %sum, %max : f32, f32"""
    results = generic(
        device, "nbm,m0,->bmn,nmb", body, [x, y, z], [first, second], static
    )
    total = x.transpose(1, 2, 0) + y * 2 * z
    equal(results[0], total)
    equal(results[1], np.maximum(total.T, second))


@matrix("n, static", [(11, False), (0, True)])
def test_a_constant_index_picks_a_row(device, n, static):
    x, out = integers((9, n), "f32"), integers((n,), "f32")
    (row,) = generic(device, "4n->n", "linalg.yield %a : f32", [x], [out], static)
    equal(row, x[4])


def test_a_mask_from_indices(device):
    x, out = operands_for("mn->mn")
    body = """%row = linalg.index 0 : index
        %column = linalg.index 1 : index
        %one = arith.constant 1 : index
        %diagonal = arith.addi %row, %one : index
        %keep = arith.cmpi sle, %column, %diagonal : index
        %zero = arith.constant 0.0 : f32
        %masked = arith.select %keep, %a, %zero : f32
        linalg.yield %masked : f32"""
    equal(generic(device, "mn->mn", body, [x], [out], static=True)[0], np.tril(x, 1))


IOTA = """%i = linalg.index 0 : index
    %y = arith.index_cast %i : index to i32
    linalg.yield %y : i32"""


@matrix("n, static", [(0, False), (5, True), (9001, False)])
def test_indices(device, n, static):
    x = integers((n,), "i32")
    (result,) = generic(device, "n->n", IOTA, [x], [x], static, kernels=min(n, 1))
    equal(result, np.arange(n))


NAMED_OPS = {
    "transpose": ("{} permutation = [1, 2, 0]", "bmn->mnb", None),
    "broadcast": ("{} dimensions = [0, 2]", "m->bmn", lambda x: x[:, None]),
    "copy": ("{} -> TYPES", "mn->mn", None),
    "map": ("{ arith.subf } {}", "mn,mn->mn", np.subtract),
    "div": ("{} -> TYPES", "mn,mn->mn", np.divide),
    "square": ("{} -> TYPES", "mn->mn", np.square),
    "elementwise": (
        f"kind=#linalg.elementwise_kind<sub> {affine_maps('nm,n->mn')} {{}} -> TYPES",
        "nm,n->mn",
        lambda x, y: x.T - y,
    ),
}


@matrix("name", NAMED_OPS)
def test_named_elementwise_ops(device, name):
    syntax, subscripts, function = NAMED_OPS[name]
    *ins, out = operands_for(subscripts)
    expected = function(*ins) if function else np.einsum(subscripts, *ins)
    result = named(device, f"linalg.{name} {syntax}", ins, out, kernels=1)
    equal(result, np.broadcast_to(expected, out.shape))


def test_an_unread_output_of_the_wrong_size_is_an_error(device):
    x, out = integers((5,), "f32"), integers((6,), "f32")
    with pytest.raises(ValueError, match=r"has 6 elements, but .* needs 5"):
        named(device, "linalg.copy {} -> TYPES", [x], out)


# Reads


def generate(device, x, ids, shape, body, **options):
    """A matrix of `shape`, whose element [%i, %j] is the %v of `body`."""
    text = f"""
    !x = tensor<?x?xf32>
    func.func @f(%x: !x, %ids: tensor<?xi32>, %m: index, %n: index) -> !x {{
      %c0 = arith.constant 0 : index
      %c1 = arith.constant 1 : index
      %rows = tensor.dim %x, %c0 : !x
      %columns = tensor.dim %x, %c1 : !x
      %y = tensor.generate %m, %n {{
      ^bb0(%i: index, %j: index):
        {body}
        tensor.yield %v : f32
      }} : !x
      return %y : !x
    }}"""
    return run(device, text, x, place(ids, "i32"), *shape, **options).result


LOOK_UP = """%id = tensor.extract %ids[%i] : tensor<?xi32>
    %at = arith.index_cast %id : i32 to index
    %inside = arith.cmpi slt, %at, %rows : index
    cf.assert %inside, "no such row"
    """


@matrix(
    "row, column",
    [
        ("i", "6 - j * 2"),
        ("j", "i + 1"),
        ("2", "j"),
        ("i", "i"),
        ("i floordiv 2", "j mod 3"),
        ("i", "i + j"),
        ("at", "j"),
        ("at", "i"),
        ("j", "at + j"),
    ],
)
def test_a_body_reads_at_any_index(device, row, column):
    x, ids = integers((5, 9), "f32", largest=99), np.array([4, 0, 2])
    body = LOOK_UP + "".join(
        f"%{name} = affine.apply affine_map<(i, j, at) -> ({index})>(%i, %j, %at)\n"
        for name, index in [("row", row), ("column", column)]
    )
    body += "%v = tensor.extract %x[%row, %column] : !x"
    if row != "at":
        body = re.sub("cf.assert.*", "", body)
    i, j = np.indices((3, 4))
    index = f"{row}, {column}".replace("floordiv", "//").replace("mod", "%")
    expected = x[eval(index, {"i": i, "j": j, "at": ids[i]})]
    equal(generate(device, x, ids, (3, 4), body, kernels=1), expected)


@matrix("shape", [(1, 1), (1, 33), (5, 1), (5, 33)])
def test_a_dynamic_axis_of_one_element_is_broadcast(device, shape):
    x = integers(shape, "f32", largest=99)
    body = """%one_row = arith.cmpi eq, %rows, %c1 : index
        %one_column = arith.cmpi eq, %columns, %c1 : index
        %row = arith.select %one_row, %c0, %i : index
        %column = arith.select %one_column, %c0, %j : index
        %v = tensor.extract %x[%row, %column] : !x"""
    equal(generate(device, x, [], (5, 33), body), np.broadcast_to(x, (5, 33)))
    with pytest.raises(ValueError, match="reads from position 0 to 33"):
        generate(device, integers((1, 33), "f32"), [], (5, 34), body)


@matrix("test, width", [("ult", 14), ("ult", 9), ("ult", 4), ("ule", 14)])
def test_a_branch_reads_only_where_it_is_taken(device, test, width):
    x = integers((5, 9), "f32", largest=99)
    last = "%columns" if test == "ult" else "%last"
    body = f"""%last = arith.subi %columns, %c1 : index
        %left = arith.cmpi {test}, %j, {last} : index
        %v = scf.if %left -> f32 {{
          %first = tensor.extract %x[%i, %j] : !x
          scf.yield %first : f32
        }} else {{
          %k = arith.subi %j, %columns : index
          %second = tensor.extract %x[%k, %i] : !x
          scf.yield %second : f32
        }}"""
    expected = np.hstack([x, x[:, :5].T])[:, :width]
    equal(generate(device, x, [], (5, width), body), expected)


def test_maps_that_reverse_and_repeat_a_loop(device):
    x, out = integers((5, 5, 5), "f32", largest=99), integers((5, 5), "f32")
    maps = "affine_map<(i, j) -> (i, 4 - j, i)>, affine_map<(i, j) -> (i, j)>"
    op = f"""linalg.generic {{indexing_maps = [{maps}],
        iterator_types = ["parallel", "parallel"]}} {{}} {{
      ^bb0(%a: f32, %b: f32):
        linalg.yield %a : f32
      }} -> TYPES"""
    equal(named(device, op, [x], out), np.einsum("iji->ij", x[:, ::-1]))


def test_a_window_that_does_not_slide(device):
    x, out = integers((2, 3, 5, 4), "f32"), integers((2, 3, 1, 1), "f32")
    op = "linalg.pooling_nchw_sum {} -> TYPES"
    result = named(device, op, [x, integers((5, 4), "f32")], out, kernels=1)
    equal(result, out + x.sum((2, 3), keepdims=True))
