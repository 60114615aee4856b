"""An unsigned array is refused exactly where reading it as signed would matter."""

import re

import numpy as np
import pytest

import tenon
from tenon._arguments import bind
from tenon._testing import plan

X = np.array([200, 77], np.uint8)


def compile_steps(result, *steps):
    """Each step defines `%y` from the previous `%x`. `%cN` holds N."""
    body = [f"%c{n} = arith.constant dense<{n}> : !b" for n in (1, 4, 15, 128)]
    body = [" ".join(body)] + [
        step.replace("%x", f"%v{n}").replace("%y", f"%v{n + 1}")
        for n, step in enumerate(f"%y = {step}" for step in steps)
    ]
    return tenon.compile(
        "!b = tensor<2xi8> !w = tensor<2xi32> "
        f"func.func @f(%v0: !b) -> {result} {{ "
        + "\n".join(body)
        + f"\nreturn %v{len(steps)} : {result} }}"
    )


WIDEN = "arith.extsi %x : !b to !w"
SUM = "tenon.reduce add %x [0] : (!b) -> tensor<i32>"


@pytest.mark.parametrize(
    "case",
    [
        ("tensor<i32>", SUM),
        ("tensor<i8>", "tenon.reduce max %x [0] : (!b) -> tensor<i8>"),
        ("tensor<i64>", "tenon.arg_reduce min %x [0] : (!b) -> tensor<i64>"),
        ("tensor<i32>", "tenon.dot %c1, %x : (!b, !b) -> tensor<i32>"),
        ("tensor<2xf32>", "arith.sitofp %x : !b to tensor<2xf32>"),
        ("tensor<2xi1>", "arith.cmpi sgt, %x, %c1 : !b"),
        ("!w", WIDEN),
        ("!b", "math.absi %x : !b"),
        *(
            ("!b", f"arith.{name} %x, %c4 : !b")
            for name in ("divsi", "floordivsi", "remsi", "maxsi", "minsi", "shrsi")
        ),
        ("!b", 'tenon.device_call "f"(%x) source "" : (!b) -> !b'),
        ("tensor<i32>", "tenon.transpose %x [0] : (!b) -> !b", SUM),
        ("!w", "arith.addi %x, %c1 : !b", "arith.ori %c4, %x : !b", WIDEN),
        ("!w", "arith.maxui %x, %c1 : !b", WIDEN),
        ("!w", "arith.shli %x, %c1 : !b", WIDEN),
    ],
    ids=lambda case: "+".join(step.split()[0] for step in case[1:]),
)
def test_a_signed_reading_is_refused(case):
    name, line = case[-1].split()[0], len(case)
    message = f"input 0 (%v0) is a uint8, but {name} at <program>:{line}:"
    with pytest.raises(ValueError, match=re.escape(message)):
        compile_steps(*case)(X)


@pytest.mark.parametrize(
    ("expected", "case"),
    [
        ([200, 77], ("!w", "arith.extui %x : !b to !w")),
        ([200, 77], ("tensor<2xf32>", "arith.uitofp %x : !b to tensor<2xf32>")),
        (277 - 256, ("tensor<i8>", "tenon.reduce add %x [0] : (!b) -> tensor<i8>")),
        (77, ("tensor<i8>", "tenon.reduce umin %x [0] : (!b) -> tensor<i8>")),
        ([True, True], ("tensor<2xi1>", "arith.cmpi ugt, %x, %c1 : !b")),
        ([201 - 256, 78], ("!b", "arith.addi %x, %c1 : !b")),
        ([8, 13], ("!w", "arith.andi %x, %c15 : !b", WIDEN)),
        ([4, 9], ("!w", "arith.andi %x, %c15 : !b", "arith.subi %x, %c4 : !b", WIDEN)),
        (12 + 4, ("tensor<i32>", "arith.shrui %x, %c4 : !b", SUM)),
        ([72, -51], ("!w", "arith.subi %x, %c128 : !b", WIDEN)),
        ([-8, -3], ("!b", "arith.shli %x, %c4 : !b", "arith.shrsi %x, %c4 : !b")),
        ([-56, 77], ("!w", "arith.bitcast %x : !b to !b", WIDEN)),
    ],
)
def test_other_readings_work(expected, case):
    assert compile_steps(*case)(X).tolist() == expected


def test_a_warm_call_is_refused_too(library):
    f = compile_steps("tensor<i32>", SUM)
    for _ in range(2):
        assert library.get(f(library.put(X.view(np.int8)))) == -56 + 77
    with pytest.raises(ValueError, match="reads it as signed"):
        f(library.put(X))


def test_a_plan_for_signed_arrays_is_not_launched_with_unsigned_ones():
    f, out = compile_steps("!w", WIDEN), np.zeros(2, np.int32)
    planned, call = plan(f, X.view(np.int8)), bind(f._program, [X], [out], None)
    with pytest.raises(ValueError, match="reads it as signed"):
        planned.launch(call.inputs, call.outputs, 0, 0, False)
    assert not out.any()


@pytest.mark.parametrize("bits", [8, 16, 32, 64])
def test_a_scalar_beyond_the_signed_range_is_unsigned(bits):
    def compile_with(conversion):
        return tenon.compile(f"""
        func.func @f(%n: i{bits}) -> tensor<f64> {{
          %f = arith.{conversion} %n : i{bits} to f64
          %y = tensor.splat %f : tensor<f64>
          return %y : tensor<f64>
        }}""")

    signed, top = compile_with("sitofp"), 2 ** (bits - 1)
    assert compile_with("uitofp")(top) == top
    assert (signed(np.uint8(100)), signed(-top)) == (100, -top)
    with pytest.raises(ValueError, match=f"uint{bits}, but arith.sitofp"):
        signed(top)


def test_constants_with_no_elements_or_very_many():
    f = tenon.compile("""
    func.func @f(%x: tensor<0xi8>) -> (tensor<0xi8>, tensor<1xi8>) {
      %none = arith.constant dense<> : tensor<0xi8>
      %many = arith.constant dense<1> : tensor<1000000000000xi8>
      %y = arith.andi %x, %none : tensor<0xi8>
      %z = tensor.extract_slice %many[0] [1] [1]
          : tensor<1000000000000xi8> to tensor<1xi8>
      return %y, %z : tensor<0xi8>, tensor<1xi8>
    }""")
    assert [result.tolist() for result in f(X[:0])] == [[], [1]]
