"""Huawei's hccl_test: `data_size(Bytes) | avg_time(us) | alg_bandwidth(GB/s) | check_result`."""

import re

from icmodel.formats.logs.base import Remarks
from icmodel.formats.logs.columns import named_dialect
from icmodel.formats.logs.context import Context
from icmodel.formats.logs.headers import Dialect, Header

_LARGEST = re.compile(r"maxbytes is (\d{1,18})")


def _note(line: str, context: Remarks) -> None:
    if largest := _LARGEST.search(line):
        context.largest_size = int(largest[1])


def _recognises(header: Header, context: Context) -> bool:
    """Whether a table is hccl_test's: it has a column of checks, and no other tool is named."""
    return "check" in header.columns and named_dialect(context) is None


FORMAT = Dialect(
    tool="hccl_test",
    titles=("hccl_test",),
    banner=r"the minbytes is",
    notes=_note,
    recognises=_recognises,
    units={"algbw": "GiB/s"},  # though it prints GB/s
)
