"""What each chip has, by its maker's word and not the compiler's.

So a forced schedule that the compiler wrongly refuses fails its test.
"""

import pytest


def list_features(device):
    chip = device.arch.partition(":")[0]
    sm = int(chip.removeprefix("sm_")) if chip.startswith("sm_") else 0
    has = {
        "matrix instructions": sm >= 80
        or chip.startswith(("gfx908", "gfx90a", "gfx94", "gfx95", "gfx11", "gfx12")),
        "TF32": sm >= 80 or chip == "gfx942",
        "asynchronous copies": sm >= 80,
        "clusters": 90 <= sm < 120,
        "warpgroups": sm == 90,
    }
    return {feature for feature in has if has[feature]}


def list_needs(schedule, precision):
    text = schedule.replace(" ", "").removeprefix("#tenon.")
    generator = text.partition("<")[0]
    multiplies = generator in ("mma", "skinny", "batch") and "fma=true" not in text
    needs = {
        "matrix instructions": multiplies,
        "TF32": multiplies and precision == "tf32",
        "asynchronous copies": "realign=true" in text,
        "clusters": "combine=cluster" in text,
        "warpgroups": generator == "warpgroup",
    }
    return {feature for feature in needs if needs[feature]}


def skip_without(device, *features):
    if lacking := set(features) - list_features(device):
        pytest.skip(f"the chip has no {' or '.join(sorted(lacking))}")
