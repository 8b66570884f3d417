"""Keeps the routing table in step with MLflow: the champion, and the running experiment."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from hashlib import sha256
from pathlib import Path

from msgspec.structs import replace

from darwo.errors import DarwoError, InputError
from darwo.project import Project
from darwo.ranking.model import Model
from darwo.registry.models import CHALLENGER, CHAMPION, Registry
from darwo.registry.smoke_test import smoke_tested
from darwo.registry.stored import BrokenModelError
from darwo.serving.background import Trouble, repeating
from darwo.serving.routing.table import Route, RoutingTable

POLL_SECONDS = 1

log = logging.getLogger(__name__)


@contextmanager
def following(project: Project, path: Path) -> Iterator[None]:
    """Write the routing to `path` now, and again whenever it changes."""
    follower = Follower(project)
    current: RoutingTable | None = None

    def publish(routing: RoutingTable) -> None:
        nonlocal current
        if routing != current:
            routing.write(path)
            current = routing
            follower.remember(routing)
            log.info("Serving %s.", routing)

    publish(follower.lineup_or_last_good())
    with repeating(
        lambda: publish(follower.routing(strict=False)), POLL_SECONDS, "Keeping the loaded model"
    ):
        yield


class Follower:
    def __init__(self, project: Project) -> None:
        self._registry = Registry(project)
        self._settings = settings = project.settings.serving
        self._plan = repr((settings.challenger_share, settings.study, settings.study_share))
        self._models: dict[str, Model] = {}
        self._trouble = Trouble("Serving no experiment")
        # Named after the registry, so that another one's champion is never taken for ours.
        tracking = self._registry.tracking
        origin = repr((tracking.registry_uri.rpartition("@")[2], self._registry.name))
        name = f"last-good-{sha256(origin.encode()).hexdigest()[:12]}.json"
        self._last_good = project.state / "serving" / name

    def routing(self, strict: bool = True) -> RoutingTable:
        """Unless `strict`, an experiment that cannot run does not hold up a new champion."""
        try:
            champion = self._registry.resolve(CHAMPION)
        except InputError:
            self._models.clear()  # A registry that was emptied gives out the same numbers again.
            raise
        routing = RoutingTable(self._entry(champion), plan=self._plan)
        try:
            if self._settings.study:
                routing = self._with_study(routing, self._settings.study)
            elif self._settings.challenger_share:
                routing = self._with_challenger(routing)
            self._trouble.clear()
        except (InputError, BrokenModelError) as error:
            if strict:
                raise
            self._trouble.report(error)
        self._models = {entry.version: self._models[entry.version] for entry in routing.entries}
        return routing

    def lineup_or_last_good(self) -> RoutingTable:
        try:
            return self.routing()
        except DarwoError as error:
            if isinstance(error, InputError) or not self._last_good.exists():
                raise
            log.warning("Starting with the last good champion: %s", error)
            last = RoutingTable.read(self._last_good)
            return last if last.plan == self._plan else RoutingTable(last.champion)

    def remember(self, routing: RoutingTable) -> None:
        try:
            routing.write(self._last_good)
        except (OSError, DarwoError) as error:
            log.warning("Cannot keep the champion for a restart without MLflow: %s", error)

    def _entry(self, version: str) -> Route:
        if version not in self._models:
            self._models[version] = smoke_tested(self._registry, version)
        return Route(version, self._models[version])

    def _with_challenger(self, routing: RoutingTable) -> RoutingTable:
        champion, share = routing.champion, self._settings.challenger_share
        challenger = self._entry(self._registry.resolve(CHALLENGER))
        if challenger.version == champion.version:
            return routing
        arms = (
            replace(challenger, arm=CHALLENGER, share=share),
            replace(champion, arm=CHAMPION, share=1 - share),
        )
        return replace(routing, experiment=f"v{champion.version}/v{challenger.version}", arms=arms)

    def _with_study(self, routing: RoutingTable, name: str) -> RoutingTable:
        from darwo.registry.studies import Studies

        split = Studies(self._registry.tracking).open(name).split()
        if split is None:
            return routing
        version, model = routing.champion.version, routing.champion.model
        share = self._settings.study_share / len(split.arms)
        arms = tuple(
            Route(
                version, replace(model, quality_thresholds=model.quality_thresholds | t), a, share
            )
            for a, t in split.arms.items()
        )
        return replace(routing, experiment=split.experiment, arms=arms)
