"""What an explorer shows for one set of settings."""

import functools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import polars as pl

from icmodel.charts.basic import Plot, figure_of
from icmodel.charts.figure import Spec
from icmodel.formulas.explanation import Explanation

NO_CHANGE = 1.005  # a ratio that an answer's figures barely show


class Download(NamedTuple):
    """A file that is made when its button is pressed. `make` may raise `InputError`."""

    label: str
    file_name: str
    make: Callable[[], str]


@dataclass(frozen=True, kw_only=True)
class View:
    """An answer. Ids and argument names in its message and caveats are put into words for it."""

    result: object  # the model's own: what `call` evaluates to
    call: str  # the plain model call, from `code.call`
    message: str  # one sentence that answers the question
    figures: Mapping[str, str] = field(default_factory=dict)  # two to five, the answer among them
    plots: Sequence[Plot]
    data: pl.DataFrame  # what is plotted, in base units
    details: str = ""  # HTML whose text is already escaped
    slow_details: Callable[[], str] = str  # more of it, which the answer does not wait for
    explain: Callable[[], Explanation] | None = None
    caveats: Sequence[str] = ()
    sources: Mapping[str, str] = field(default_factory=dict)  # citations, by what they are for
    downloads: Sequence[Download] = ()
    own_names: Sequence[str] = ()  # that the user gave to things, and that are never reworded
    # Values of fields that the answer settled for itself, which the controls then show.
    settled: Mapping[str, object] = field(default_factory=dict)
    alarming: bool = False  # the answer is a warning, such as a degraded cluster

    @functools.cached_property
    def all_details(self) -> str:
        """The details, with those that are slow to work out."""
        return self.details + self.slow_details()

    @property
    def chart(self) -> Spec | None:
        """The plots as one Vega-Lite specification, without pins."""
        figure = figure_of(self.plots, {})
        return figure.spec if figure else None
