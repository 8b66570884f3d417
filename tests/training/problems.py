"""A small simulated market, split as training splits it."""

from functools import cache

import pyarrow as pa

from darwo.settings.schema import Settings
from darwo.simulation.traffic import simulate
from darwo.tables.frame import impressions_from_frame
from darwo.training.problem import Problem


@cache
def traffic(seed, impressions=1500):
    table = pa.concat_tables(simulate(impressions, seed, "high-rates"))
    return impressions_from_frame(table, Settings()).sorted_by_item()


@cache
def problem(**settings):
    return Problem(traffic(0), Settings(**settings))
