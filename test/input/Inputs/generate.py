"""Prints a program of the given kind and size: generate.py KIND SIZE."""

import sys

T = "tensor<4xf32>"


def function(body="", attribute="unit", result="%x"):
    return (
        f"func.func @f(%x: {T}) -> {T} attributes {{note = {attribute}}} {{\n"
        f"{body}  return {result} : {T}\n}}"
    )


def ops(n):
    lines = [f"  %0 = arith.negf %x : {T}\n"]
    lines += [f"  %{i} = arith.addf %{i - 1}, %x : {T}\n" for i in range(1, n)]
    return function("".join(lines), result=f"%{n - 1}")


def constant(n):
    """The sum of `n` elements, every other one of which is 1."""
    data = "0000000001000000" * (n // 2)
    return f"""func.func @f() -> tensor<i32> {{
  %c = arith.constant dense<"0x{data}"> : tensor<{n}xi32>
  %s = tenon.reduce add %c [0] : (tensor<{n}xi32>) -> tensor<i32>
  return %s : tensor<i32>
}}"""


def aliases(n, first, step):
    lines = [first, *(step.format(new=i + 1, old=i) for i in range(n))]
    return "\n".join(lines) + "\n"


def calls(n):
    """Each function calls the next twice."""
    call = f"(%x) : ({T}) -> {T}\n"
    return "\n".join(
        function(
            "" if i == n else f"  %0 = call @f{i + 1}{call}  %1 = call @f{i + 1}{call}"
        ).replace("@f(", f"private @f{i}(" if i else "@f0(")
        for i in range(n + 1)
    )


def arguments(n):
    return function().replace("(%x", f"({''.join(f'%{i}: f32, ' for i in range(n))}%x")


KINDS = {
    "ops": ops,
    "constant": constant,
    "calls": calls,
    "arguments": arguments,
    "modules": lambda n: "module {\n" * n + function() + "}\n" * n,
    "arrays": lambda n: function(attribute="[" * n + "]" * n),
    "signs": lambda n: function(attribute=f"affine_map<(i) -> ({'- ' * n}i)>"),
    "rank": lambda n: function().replace("<4x", "<" + "1x" * n),
    "width": lambda n: function(attribute=f"-1 : i{n}"),
    "callers": lambda n: (
        aliases(n, '#l0 = loc("a.py":1:1)', "#l{new} = loc(callsite(#l0 at #l{old}))")
        + function(f"  %0 = arith.negf %x : {T} loc(#l{n})\n", result="%0")
    ),
    "doublings": lambda n: (
        aliases(n, "!t0 = i8", "!t{new} = tuple<!t{old}, !t{old}>")
        + function(attribute=f"!t{n}")
    ),
}

print(KINDS[sys.argv[1]](int(sys.argv[2])))
