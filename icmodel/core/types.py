"""The types of quantities. They are named aliases, so that signatures show their names."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from typing_extensions import TypeAliasType

_Numbers = float | Sequence[float] | NDArray[np.number[Any]]
_Quantities = float | str | Sequence[float | str] | NDArray[np.number[Any]]

Size = TypeAliasType("Size", _Quantities)
"""Bytes, text such as "1 GiB", or an array of either."""

Bandwidth = TypeAliasType("Bandwidth", _Quantities)
"""Bytes/s in one direction, text such as "400 Gb/s", or an array of either."""

Time = TypeAliasType("Time", _Quantities)
"""Seconds, text such as "5 us", or an array of either."""

Distance = TypeAliasType("Distance", _Quantities)
"""Metres, text such as "50 km", or an array of either."""

Flops = TypeAliasType("Flops", _Quantities)
"""FLOP/s, text such as "989 TFLOP/s", or an array of either."""

Share = TypeAliasType("Share", _Quantities)
"""A fraction from 0 to 1, text such as "50%", or an array of either."""

Count = TypeAliasType("Count", _Quantities)
"""A whole number, text such as "15T", or an array of either."""

Number = TypeAliasType("Number", _Numbers)
"""A plain number, or an array of them."""

Floats = TypeAliasType("Floats", float | NDArray[np.float64])
"""A result in base units: a float, or an array where an argument was one."""

Labels = TypeAliasType("Labels", str | NDArray[np.str_])
"""A result in words: a string, or an array of them where an argument was an array."""

Values = TypeAliasType("Values", Any)
"""For the inside of the models: a checked float, an array that broadcasts or a SymPy expression."""
