"""What a slate is measured by, and the goal as data: an objective and a list of guards."""

from typing import Literal, NamedTuple

from msgspec import Struct


class Earnings(NamedTuple):
    """A slate's expected measures. Every array of earnings has these columns, in this order."""

    ad_revenue: float
    purchases: float
    total_revenue: float
    gmv: float


class Measure(NamedTuple):
    name: str
    noun: str
    loss_setting: str = ""
    """The field of `Goal` that guards it."""
    margin_setting: str = ""
    """The setting that holds the gate's margin for it."""
    largest_cushion: float = 0.0
    """The furthest that calibration aims past its guard, as a share, since markets drift."""

    @property
    def label(self) -> str:
        return self.noun[0].upper() + self.noun[1:]

    @property
    def column(self) -> int:
        return Earnings._fields.index(self.name)


AD_REVENUE, PURCHASES, TOTAL_REVENUE, GMV = MEASURES = (
    Measure("ad_revenue", "ad revenue"),
    Measure("purchases", "purchases", "max_purchase_loss", "purchase_margin", 0.005),
    Measure("total_revenue", "total revenue", "max_revenue_loss", "revenue_margin", 0.0025),
    Measure("gmv", "GMV", "max_gmv_loss", "revenue_margin", 0.0025),
)
MEASURE_COUNT = len(MEASURES)
Objective = Literal["ad_revenue", "total_revenue"]


class Guard(NamedTuple):
    measure: Measure
    max_loss: float
    """In percent of what today's ranking gives."""


class Goal(Struct, frozen=True):
    """What to maximise, and the percentage of each other measure that may be given up for it."""

    max_purchase_loss: float = 0.0
    max_revenue_loss: float = 0.0
    max_gmv_loss: float | None = None
    maximize: Objective = "ad_revenue"

    @property
    def objective(self) -> Measure:
        return MEASURES[Earnings._fields.index(self.maximize)]

    @property
    def guards(self) -> tuple[Guard, ...]:
        losses = ((measure, getattr(self, measure.loss_setting, None)) for measure in MEASURES)
        return tuple(Guard(measure, loss) for measure, loss in losses if loss is not None)


class Prices(Struct, frozen=True):
    """The Lagrange multipliers of the goal, scaled so that a unit of ad revenue is worth 1.

    value = ad revenue + purchase * purchases + organic * organic revenue + gmv * GMV
    """

    purchase: float = 0.0
    organic: float = 0.0
    gmv: float = 0.0

    @property
    def vector(self) -> Earnings:
        """The price of each measure: value is `earnings @ vector`."""
        return Earnings(1 - self.organic, self.purchase, self.organic, self.gmv)

    @classmethod
    def of(cls, vector: Earnings) -> "Prices":
        """From the price of each measure, on any scale."""
        ad_fee = vector.ad_revenue + vector.total_revenue
        return cls(vector.purchases / ad_fee, vector.total_revenue / ad_fee, vector.gmv / ad_fee)
