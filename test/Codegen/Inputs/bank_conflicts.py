"""Reads a kernel's IR, and prints how many turns its accesses to shared memory take.

Shared memory serves the lanes of a subgroup in groups that ask for 128 bytes. A
group takes one turn, unless it needs several words of one of the 32 banks.
"""

import operator
import re
import sys
from collections import Counter
from collections.abc import Callable

LANES = 64
BINARY: dict[str, Callable[[int, int], int]] = {
    "arith.addi": operator.add,
    "arith.muli": operator.mul,
    "arith.remui": operator.mod,
    "arith.shrsi": operator.rshift,
    "arith.xori": operator.xor,
}


def count_bytes(text: str) -> int:
    """Of the last number or vector type in `text`."""
    count, bits = re.findall(r"(?:(\d+)x|[ <])(?:bf|f|i)(\d+)", text)[-1]
    return int(count or 1) * int(bits) // 8


def count_turns(addresses: list[int], width: int) -> int:
    group = 128 // max(width, 4)
    worst = 1
    for first in range(0, LANES, group):
        starts = addresses[first : first + group]
        words = {(start + byte) // 4 for start in starts for byte in range(width)}
        worst = max(worst, *Counter(word % 32 for word in words).values())
    return worst


def evaluate(op: str, line: str, operands: list[list[int] | None]) -> list[int] | None:
    """Each lane's result, if it is an index that depends on nothing else."""
    if op == "gpu.thread_id":
        return list(range(LANES))
    if op == "tenon.shared_memory":
        return [0] * LANES
    if constant := re.search(r"arith.constant (-?\d+) : i32", line):
        return [int(constant[1])] * LANES
    known = [operand for operand in operands if operand]
    if len(known) < len(operands):
        return None
    if op == "llvm.getelementptr":
        return [a + b * count_bytes(line) for a, b in zip(*known, strict=True)]
    if op in BINARY:
        return list(map(BINARY[op], *known))
    return known[0] if op == "arith.index_cast" else None


def main() -> None:
    values: dict[str, list[int] | None] = {}
    worst: dict[str, int] = {}
    for line in sys.stdin:
        if not (match := re.match(r"\s*(?:(%\S+) = )?(\w+\.\w+)(.*)", line)):
            continue
        result, op, rest = match.groups()
        names = re.findall(r"%\w+", rest)
        if op == "scf.for":  # Its first round stands for all, and for what follows.
            values[names[0]] = values[result] = values.get(names[1])
            continue
        operands = [values.get(name) for name in names]
        values[result] = evaluate(op, line, operands)

        if op == "tenon.async_copy":
            address, width = operands[1], int(rest.split()[0])
        elif op == "tenon.load_matrices":
            address, width = operands[0], 16
        elif op in ("llvm.load", "llvm.store") and "ptr<3>" in rest:
            address, width = operands[-1], count_bytes(rest)
        else:
            continue
        if not address:
            sys.exit(f"cannot follow the address of {line}")
        worst[op] = max(worst.get(op, 1), count_turns(address, width))
    for op, turns in sorted(worst.items()):
        print(f"{op}: {turns}")


main()
