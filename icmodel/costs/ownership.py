"""What equipment costs over its years of service, and the terms on which it is bought."""

from dataclasses import dataclass, field

from icmodel import formulas
from icmodel.core import units
from icmodel.core.display import show
from icmodel.core.errors import InputError, Note, flag
from icmodel.core.inputs import Input
from icmodel.core.results import Drawable
from icmodel.core.types import Values
from icmodel.costs.prices import Prices
from icmodel.formulas.explanation import Explanation
from icmodel.formulas.spending import electricity_bill
from icmodel.formulas.trace import SILENT, Recorder, Trace


@dataclass(frozen=True, repr=False, kw_only=True)
class Terms(Input):
    """The money that all candidates share. The defaults are planning assumptions."""

    prices: Prices = field(default_factory=Prices)
    quotes_include_nics: bool = False  # the user's prices of servers cover their network cards
    years: float = 5.0  # of service
    electricity: float = 0.10  # USD per kWh
    pue: float = 1.3  # the site's power over the equipment's
    salary: float = 200_000.0  # USD per network engineer and year, overheads included
    front_end_per_node: float = 0.0  # USD of storage and front-end network

    def __post_init__(self) -> None:
        self._check(flag, "quotes_include_nics")
        self._check(units.above_zero("years"), "years")
        self._set("electricity", units.scalar(self.electricity, "money per kWh", "electricity"))
        self._set("salary", units.scalar(self.salary, "money per year", "salary"))
        self._check(units.money, "front_end_per_node")
        self._check(units.amount, "pue")
        if self.pue < 1:
            raise InputError(
                f"pue is the site's power over the equipment's, so 1 or more, not {self.pue:g}.",
                "out-of-range",
                "pue",
            )

    def share_of_service(self, days: float) -> float:
        """The share of the years of service that so many days are."""
        return days * units.DAY / (self.years * units.YEAR)


@dataclass(frozen=True, repr=False)
class Ownership(Drawable):
    """What a fabric costs over its years of service, with no discounting.

    Attributes
    ----------
    capital_cost : float
        The purchase, in USD.
    power : float
        The equipment's watts.
    staff : float
        The network engineers.

    Examples
    --------
    >>> ic.design_fabric(128, "qm9700").ownership(years=3, staff=2, salary=100_000).staff_cost
    600000.0
    """

    capital_cost: float
    power: float
    staff: float
    _terms: Terms = field(hash=False)

    @property
    def years(self) -> float:
        """The years of service."""
        return self._terms.years

    @property
    def electricity_cost(self) -> float:
        """The electricity of all those years, cooling included, in USD."""
        terms = self._terms
        bill = electricity_bill.unchecked
        return float(bill(self.power, terms.pue, terms.electricity, terms.years))

    @property
    def staff_cost(self) -> float:
        """The network engineers' pay for all those years, in USD."""
        return self.staff * self._terms.salary * self.years

    @property
    def total(self) -> float:
        """Purchase, electricity and staff together, in USD."""
        return float(self._total(SILENT))

    @property
    def caveats(self) -> tuple[Note, ...]:
        """What the figures rest on."""
        text = "Staff numbers are a planning assumption, not a measurement."
        return (Note(text, "staff-assumed", "staff"),)

    def explain(self) -> Explanation:
        """The steps from the bill of materials and the running costs to the total.

        Returns
        -------
        Explanation
            Its value is `total`, in USD.

        Examples
        --------
        >>> [step.title for step in ic.design_fabric(128, "qm9700").ownership().explain().steps]
        ['Cost of ownership']
        """
        trace = Recorder()
        total = self._total(trace)
        purchase_share = self.capital_cost / self.total if self.total else 0
        conclusion = f"The purchase is {show(purchase_share, 'share')} of the total."
        return trace.explanation(conclusion, total, total)

    def _total(self, trace: Trace) -> Values:
        terms = self._terms
        engineers = trace.given(self.staff, "network engineers", "N_staff")
        salary = trace.given(terms.salary, "cost of one engineer per year", "K_salary", "money")
        return trace(
            "Cost of ownership",
            formulas.ownership_cost,
            capital_cost=trace.given(self.capital_cost, "price of all the parts"),
            power=trace.given(self.power, "power of all the parts"),
            pue=terms.pue,
            electricity=terms.electricity,
            staff_cost=engineers * salary,
            years=terms.years,
        )

    def _title(self) -> str:
        return f"Cost over {show(self.years)} years"

    def _rows(self) -> list[tuple[str, str]]:
        parts = {
            "Purchase": self.capital_cost,
            "Electricity": self.electricity_cost,
            "Staff": self.staff_cost,
            "Total": self.total,
        }
        return [(name, show(usd, "money")) for name, usd in parts.items()]
