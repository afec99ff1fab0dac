"""How every result displays itself."""

import importlib
from collections.abc import Iterable
from typing import TYPE_CHECKING

from icmodel.core.markup import html_list, html_table

if TYPE_CHECKING:
    import altair as alt


class Result:
    """Base of every result: a small table in Jupyter, text elsewhere.

    Subclasses give `_title`, `_rows` and `caveats`, and pass `repr=False` to `dataclass`.
    """

    def _title(self) -> str:
        raise NotImplementedError

    def _rows(self) -> list[tuple[str, str]]:
        raise NotImplementedError

    def _notes(self) -> Iterable[str]:
        return getattr(self, "caveats", ())

    def __repr__(self) -> str:
        rows = self._rows()
        width = max(len(label) for label, _ in rows)
        lines = [self._title(), *(f"  {label:<{width}}  {value}" for label, value in rows)]
        lines += [f"  Note: {note}" for note in self._notes()]
        return "\n".join(map(printable, lines))

    def _repr_html_(self) -> str:
        return html_table([self._title(), ""], self._rows()) + html_list(self._notes())


def printable(line: str) -> str:
    """The line without the control characters that a user's file may have brought in."""
    return "".join(character if character.isprintable() else "?" for character in line)


class Drawable(Result):
    """A result that has a chart."""

    def plot(self) -> "alt.LayerChart":
        """The result as an Altair chart, which JupyterLab draws without the internet.

        Returns
        -------
        altair.LayerChart
            It can be layered, as in ``a.plot() + b.plot()``, restyled and saved.

        Examples
        --------
        >>> result = ic.all_reduce("1 GiB", ic.Cluster("dgx-h100", nodes=2))
        >>> result.plot().properties(title="Ours").title
        'Ours'
        """
        # Charts are built on results, so they are loaded only now.
        chart: alt.LayerChart = importlib.import_module("icmodel.charts.public").chart_of(self)
        return chart
