"""The cache and the deadline in front of the online store."""

import asyncio
import time

import pytest

from darwo.feature_repo.online import Online
from darwo.serving.history_cache import HistoryCache
from tests.serving.harness import PATIENCE, copy_of


@pytest.fixture
def reads(monkeypatch):
    """The seed items that the store was asked for."""
    asked, read = [], Online.read

    def recorded(self, seeds, *others):
        asked.extend(seeds)
        return read(self, seeds, *others)

    monkeypatch.setattr(Online, "read", recorded)
    return asked


def opened(project, folder, settings):
    histories = HistoryCache(copy_of(project, folder, f"[serving]\n{settings}"))
    histories.warm_up(PATIENCE)
    return histories


@pytest.mark.parametrize(("seconds", "times"), [(3600, 1), (0, 3)])
def test_histories_and_their_absence_are_cached(trained, seeds, reads, tmp_path, seconds, times):
    settings = f"feature_cache_seconds = {seconds}\nfeature_timeout_seconds = {PATIENCE}"
    histories, known = opened(trained, tmp_path, settings), seeds[0]["seed_item_id"]
    for _ in range(3):
        assert asyncio.run(histories.get(known, ("", "")))[0] is not None
        assert asyncio.run(histories.get("unknown", ("", ""))) == (None, None)
    assert sorted(reads) == sorted([known, "unknown"] * times)


def test_a_stalled_worker_does_not_blame_the_store(trained, tmp_path):
    histories = opened(trained, tmp_path, "feature_timeout_seconds = 1")

    async def stalled():
        asyncio.get_running_loop().call_soon(time.sleep, 1.1)
        return await histories.get("", ("", ""))

    assert asyncio.run(stalled()) == (None, None)
