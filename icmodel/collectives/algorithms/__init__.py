"""The ways to run each collective, a file each."""

import importlib

from icmodel.collectives.schedule import Algorithm

# Each names a file that defines ALGORITHM. Of two that are equally fast, the earlier wins.
_FILES = (
    "ring",
    "tree",
    "nvls",
    "halving_doubling",
    "hierarchical",
    "sharp",
    "all_to_all",
    "send",
)

ALGORITHMS: list[Algorithm] = [
    importlib.import_module(f"{__name__}.{file}").ALGORITHM for file in _FILES
]


def algorithms_for(collective: str) -> dict[str, Algorithm]:
    """The algorithms that can run a collective, by name."""
    return {each.name: each for each in ALGORITHMS if collective in each.collectives}
