"""The flags or the recipe that make a trainer run a job, a file per trainer."""

from collections.abc import Callable

from icmodel.formats.launch import megatron, torchtitan
from icmodel.formats.launch.job import Job

# By the id of the trainer's row in the table of stacks.
WRITERS: dict[str, Callable[[Job], str]] = {
    "megatron": megatron.write,
    "torchtitan": torchtitan.write,
}
RELEASES = {"megatron": megatron.RELEASE, "torchtitan": torchtitan.RELEASE}
