"""The range of each candidate's numbers: a quick test, and a message for when it fails."""

import numpy as np

from darwo.errors import InputError
from darwo.ranking.columns import MAX_PRICE
from darwo.ranking.jit import inner
from darwo.ranking.model import Floats


@inner
def in_range(price: Floats, ptr: Floats, ad_rate: Floats, fee_rate: Floats) -> bool:
    valid = True
    for i in range(len(price)):
        valid &= (price[i] >= 0) & (price[i] <= MAX_PRICE) & (ptr[i] >= 0) & (ptr[i] <= 1)
        valid &= (ad_rate[i] >= 0) & (ad_rate[i] <= 1)
    for i in range(len(fee_rate)):
        valid &= not ((fee_rate[i] < 0) | (fee_rate[i] > 1))
    return valid


def check_ranges(price: Floats, ptr: Floats, ad_rate: Floats, fee_rate: Floats | None) -> None:
    """Raise for the first value out of range. A fee rate of NaN means that none was given."""
    columns = {"price": price, "ptr": ptr, "ad_rate": ad_rate}
    if fee_rate is not None:
        columns["fee_rate"] = np.where(np.isnan(fee_rate), 0.0, fee_rate)
    for name, values in columns.items():
        highest = MAX_PRICE if name == "price" else 1.0
        wrong = np.flatnonzero(~((values >= 0) & (values <= highest)))
        if len(wrong):
            hint = " Give a rate as a fraction: 0.06 for 6%." if name.endswith("rate") else ""
            raise InputError(
                f"{name}[{wrong[0]}] is {values[wrong[0]]}, and must be a number from 0 to "
                f"{highest:g}.{hint}"
            )
