"""Random schedules for the generators of products."""

from problems import attribute

_FLAG = ["false", "true"]
_SLABS = {
    "stages": [2, 2, 3, 4],
    "splits": [1, 1, 2, 5],
    "blocks": [0, 0, 12],
    "occupancy": [1, 2],
    "band": [1, 2, 3],
}
PRODUCT_FIELDS = {
    "tile": {
        **{key: [8, 16, 32, 64] for key in ["m", "n"]},
        "k": [1, 4, 8, 16],
        **{key: [1, 2, 4, 8] for key in ["thread_m", "thread_n"]},
        "slices": [1, 1, 2, 4],
        **_SLABS,
        **dict.fromkeys(["fringe_m", "fringe_n"], _FLAG),
    },
    "mma": {
        **{key: [16, 32, 64] for key in ["m", "n"]},
        "k": [16, 32, 64, 128],
        "subgroup_m": [16, 32],
        "subgroup_n": [8, 16, 16, 32],
        "slices": [1, 1, 2],
        **_SLABS,
    },
    "skinny": {
        "threads": [64, 128, 256],
        "slices": [1, 2, 4],
        **{key: [1, 1, 2, 3] for key in ["rows", "columns"]},
        "vector": [1, 1, 2, 4, 8, 16],
        "unroll": [1, 2, 4, 8, 16],
        "splits": [1, 2, 3, 4],
        "blocks": [0, 0, 12],
        "fold": [1, 1, 1, 2, 4],
        "peel": ["false", *_FLAG],
        "stream": _FLAG,
        "half": ["false", *_FLAG],
    },
    "warpgroup": {
        "m": [64, 128],
        "n": [16, 24, 48, 64, 64, 104, 128, 168],
        **{key: [1, 1, 2] for key in ["consumers", "teams", "cluster_m", "cluster_n"]},
        "stages": [2, 3, 4],
        "band": [0, 1, 2, 3],
        "splits": [1, 1, 2, 5],
        "sharers": [1, 1, 1, 2, 3],
        **{key: [*_FLAG, "true"] for key in ["repack_m", "repack_n"]},
        "swap": _FLAG,
    },
}
BATCH_FIELDS = {
    "matrices": [1, 2, 3, 5],
    "turns": [1, 1, 2, 3],
    **{key: [3, 4, 8, 16, 16, 24, 32, 48] for key in ["rows", "columns"]},
    "fma": _FLAG,
    "unroll": [1, 2, 3, 4],
    **{f"spacing_{side}": [1, 1, 2, 3, 4] for side in "mnk"},
    "vector": [1, 2, 4, 8, 16],
}


def random_schedule(choices, generator, fields):
    return attribute(generator, [f"{n}={choices.choice(v)}" for n, v in fields.items()])


def first_legal(schedules, action):
    """Does `action` with the first that is legal for all kernels, and returns it."""
    for schedule in schedules:
        try:
            action(schedule)
        except ValueError as error:
            if "illegal schedule" not in str(error):
                raise
        else:
            return schedule
    return None
