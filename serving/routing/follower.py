"""Keeps the routing table in step with MLflow: the champion, and the rollout plan."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from hashlib import sha256
from pathlib import Path

from msgspec.structs import replace

from darwo.errors import DarwoError, InputError, RefusedError, StoreError
from darwo.project import Project
from darwo.ranking.model import Model
from darwo.registry.admission import failures_at_gate
from darwo.registry.allocation import Allotment, allocate
from darwo.registry.lineage import is_rolled_back, trained_of
from darwo.registry.models import CHALLENGER, CHAMPION, Registry
from darwo.registry.rollout_plan import RolloutPlan, SplitTest, StudyStage, in_words, read_plan
from darwo.registry.rollouts import start_by_setting
from darwo.registry.smoke_test import smoke_tested
from darwo.registry.stored import BrokenModelError
from darwo.serving.background import Trouble, repeating
from darwo.serving.routing.table import Route, RoutingTable

POLL_SECONDS = 1

log = logging.getLogger(__name__)


@contextmanager
def following(project: Project, path: Path) -> Iterator[None]:
    """Write the routing table to `path` now, and again whenever it changes."""
    follower = Follower(project)
    current: RoutingTable | None = None

    def publish(routing: RoutingTable) -> None:
        nonlocal current
        if routing != current:
            routing.write(path)
            current = routing
            follower.remember(routing)
            log.info("Serving %s.", routing)

    publish(follower.routing_or_last_good())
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
        # Holds the test's versions on a server that may not write to MLflow.
        self._own_test: SplitTest | None = None
        self._trouble = Trouble("Serving no experiment")
        self._unmet = Trouble("This server's own experiment waits")
        # Named after the registry, so that another one's champion is never taken for ours.
        tracking = self._registry.tracking
        origin = repr((tracking.registry_uri.rpartition("@")[2], self._registry.name))
        name = f"last-good-{sha256(origin.encode()).hexdigest()[:12]}.json"
        self._last_good = project.state / "serving" / name

    def routing(self, strict: bool = True) -> RoutingTable:
        """An experiment that cannot run holds up no champion. If `strict`, a setting's does."""
        aliases = self._registry.aliases()
        if not aliases:
            self._models.clear()  # A registry that was emptied gives out the same numbers again.
            self._registry.resolve(CHAMPION)
        champion, plan = aliases.get(CHAMPION), RolloutPlan()
        try:
            plan = read_plan(self._registry, champion)
            routing = self._table(champion, self._with_settings(plan, aliases))
            self._trouble.clear()
        except (InputError, BrokenModelError) as error:
            if strict and (self._settings.study or self._settings.challenger_share):
                raise
            routing = self._table(champion, replace(plan, stage=None))
            self._trouble.report(error)
        wanted = {route.version for route in routing.entries} | {aliases.get(CHALLENGER)}
        self._models = {one: model for one, model in self._models.items() if one in wanted}
        return routing

    def routing_or_last_good(self) -> RoutingTable:
        try:
            return self.routing()
        except DarwoError as error:
            if isinstance(error, InputError) or not self._last_good.exists():
                raise
            log.warning("Starting with the last good champion: %s", error)
            last = RoutingTable.read(self._last_good)
            return (
                last if last.plan in ("", self._plan) else replace(last, experiment=None, arms=())
            )

    def remember(self, routing: RoutingTable) -> None:
        try:
            routing.write(self._last_good)
        except (OSError, DarwoError) as error:
            log.warning("Cannot keep the champion for a restart without MLflow: %s", error)

    def _table(self, champion: str | None, plan: RolloutPlan) -> RoutingTable:
        allocation = allocate(self._registry, champion, plan, self._model)
        default, stage = self._route(allocation.default), plan.stage
        held = allocation.holdback and self._route(allocation.holdback)
        if held and plan.holdback:
            thresholds = plan.holdback.quality_thresholds
            held = replace(held, model=replace(held.model, quality_thresholds=thresholds))
        return RoutingTable(
            default,
            allocation.experiment,
            tuple(map(self._route, allocation.arms)),
            self._plan if stage and stage.by_setting else "",
            held,
            plan.holdback.experiment if held and plan.holdback else None,
            allocation.shadow and self._route(allocation.shadow),
        )

    def _route(self, given: Allotment) -> Route:
        model = self._model(given.version)
        if given.thresholds:
            model = replace(model, quality_thresholds=model.quality_thresholds | given.thresholds)
        trained = trained_of(self._registry, given.version)
        return Route(given.version, model, given.arm, given.share, given.today, trained)

    def _model(self, version: str) -> Model:
        if version not in self._models:
            self._models[version] = smoke_tested(self._registry, version)
        return self._models[version]

    def _with_settings(self, plan: RolloutPlan, aliases: dict[str, str]) -> RolloutPlan:
        """The plan that this server follows. What `darwo rollout` began comes first."""
        settings, stage = self._settings, plan.stage
        if stage and not stage.by_setting:
            if settings.study and getattr(stage, "name", None) != settings.study:
                self._unmet.report(RefusedError(f"{in_words(stage)} is running."))
            return plan
        if settings.study:
            stage = StudyStage(settings.study, settings.study_share, by_setting=True)
        elif settings.challenger_share:
            stage = self._challengers_test(plan, aliases)
        else:
            stage = None
        return replace(plan, stage=stage)

    def _challengers_test(self, plan: RolloutPlan, aliases: dict[str, str]) -> SplitTest | None:
        """The test that some server has begun, else a new one, recorded for all of them."""
        registry, share = self._registry, self._settings.challenger_share
        champion = aliases.get(CHAMPION)
        line = champion and trained_of(registry, champion)
        test = plan.stage if isinstance(plan.stage, SplitTest) else self._own_test
        if not (
            test and test.champion == line and (plan.stage or self._may_test(test.version, plan))
        ):
            challenger = aliases.get(CHALLENGER)
            if (
                not challenger
                or challenger in (line, champion)
                or not self._may_test(challenger, plan)
            ):
                return None
            test = plan.new_test(challenger, "champion" if champion else "today", line, share)
        test = replace(test, share=share, by_setting=True)
        if self._own_test is None or self._own_test.experiment != test.experiment:
            self._own_test = test
            try:
                start_by_setting(registry, test)
            except StoreError as error:
                log.warning("The test %s lasts only until a restart: %s", test.experiment, error)
        return test

    def _may_test(self, version: str, plan: RolloutPlan) -> bool:
        registry = self._registry
        if is_rolled_back(registry, version):
            reason = "was rolled back"
        elif version in plan.ended:
            reason = "has had its test"
        elif registry.summary(version)["passed_gate"] is False or failures_at_gate(
            registry, version, self._model(version)
        ):
            reason = "failed the gate"
        else:
            self._unmet.clear()
            return True
        self._unmet.report(
            RefusedError(
                f"version {version} {reason}. To test it all the same: darwo rollout start "
                f"{version} --share {self._settings.challenger_share:g} --force"
            )
        )
        return False
