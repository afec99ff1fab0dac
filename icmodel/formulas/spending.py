"""The cost of ownership."""

from icmodel.core.types import Values
from icmodel.core.units import HOUR, YEAR
from icmodel.formulas.closed_form import formula, minimum, sqrt
from icmodel.formulas.quantities import Quantity

_KWH_PER_WATT_YEAR = YEAR / HOUR / 1000
_STAFFED_ENDPOINTS = 1024  # the size for which `transports.csv` gives the engineers


@formula(
    "N_staff",
    "number",
    usual_staff=Quantity("N_1024", "number", "engineers for 1,024 endpoints"),
)
def network_staff(usual_staff: Values, endpoints: Values) -> Values:
    """A planning assumption: in proportion to a small network, and to the root of a large one."""
    size = endpoints / _STAFFED_ENDPOINTS
    return usual_staff * minimum(size, sqrt(size))


@formula("K_power", "money")
def electricity_bill(power: Values, pue: Values, electricity: Values, years: Values) -> Values:
    """The electricity for equipment that is always on, and for its cooling."""
    kilowatt_hours = _KWH_PER_WATT_YEAR * power * pue * years
    return kilowatt_hours * electricity


@formula("K_total", "money")
def ownership_cost(
    capital_cost: Values,
    power: Values,
    pue: Values,
    electricity: Values,
    staff_cost: Values,
    years: Values,
) -> Values:
    """Purchase, electricity and staff over the years of service, with no discounting.

    Examples
    --------
    >>> round(ownership_cost(1000, 1000, 1, 0.1, 0, 1))
    1877
    """
    yearly_electricity = electricity_bill.unchecked(power, pue, electricity, years=1)
    return capital_cost + years * (yearly_electricity + staff_cost)
