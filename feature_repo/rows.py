"""A key and its history in the form that Feast's online stores take."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from feast import FeatureView
from feast.protos.feast.types.EntityKey_pb2 import EntityKey
from feast.protos.feast.types.Value_pb2 import DoubleList, Value

from darwo.feature_repo.history import DAY, Histories, Keys, now
from darwo.feature_repo.views import AS_OF, COUNT, LAST_SEEN, RESPONSE
from darwo.ranking.aggregates import AGGREGATE_COUNT, AGGREGATE_NAMES
from darwo.ranking.model import Floats, Ints
from darwo.ranking.profile import STAMP

Name = tuple[str, ...]
Row = dict[str, Value]


def in_key_order(keys: Keys, chosen: Ints) -> Ints:
    """As Feast serialises them, length first. SQLite then writes a third faster."""
    first = keys.columns[0].take(chosen)
    order = pa.table({"length": pc.binary_length(first), "key": first, "index": chosen})
    return np.asarray(order.sort_by([("length", "ascending"), ("key", "ascending")])["index"])


def names_of(keys: Keys, chosen: Ints) -> list[Name]:
    return list(zip(*(column.take(chosen).to_pylist() for column in keys.columns), strict=True))


def entity_keys(view: FeatureView, names: Sequence[Name]) -> list[EntityKey]:
    join_keys = view.join_keys
    return [
        EntityKey(join_keys=join_keys, entity_values=[Value(string_val=part) for part in name])
        for name in names
    ]


def row_of(histories: Histories, key: int, shift: int) -> Row:
    mean, latest = histories.mean[key].tolist(), int(histories.latest[key])
    return {
        **{name: Value(double_val=mean[i]) for i, name in enumerate(AGGREGATE_NAMES)},
        RESPONSE: Value(double_list_val=DoubleList(val=mean[AGGREGATE_COUNT:])),
        COUNT: Value(double_val=histories.count[key]),
        LAST_SEEN: Value(int64_val=latest),
        AS_OF: Value(int64_val=latest + shift),
    }


def is_alike(one: Sequence[float] | Floats, other: Sequence[float] | Floats) -> bool:
    """Profiles measured under other weights, slots or fees do not mix: the new one replaces."""
    return abs(one[STAMP] - other[STAMP]) < 1e-6


def mean_of(row: Row) -> list[float]:
    return [*(row[name].double_val for name in AGGREGATE_NAMES), *row[RESPONSE].double_list_val.val]


def history_of(row: Row | None) -> Floats | None:
    if row is None:
        return None
    age = max(0, now() - row[AS_OF].int64_val) / DAY
    return np.array([*mean_of(row), row[COUNT].double_val, age])
