"""Who gets which traffic besides the champion, as plain data in a tag of the registered model."""

from datetime import UTC, datetime
from typing import Literal, Self

import msgspec
from msgspec import Struct, field
from msgspec.structs import replace

from darwo.errors import InputError
from darwo.registry.lineage import trained_of
from darwo.registry.models import CHAMPION, Registry

FORMAT_VERSION = 1
TAG = "darwo.rollout"
HOLDBACK = "holdback"
TODAY = "today"
_REMEMBERED_ENDS = 100

Control = Literal["champion", "today"]


def now() -> datetime:
    return datetime.now(UTC).replace(microsecond=0)


class Stage(Struct, frozen=True, kw_only=True):
    since: datetime = field(default_factory=now)
    """When it began, or took its present share."""
    by_setting: bool = False
    """Begun by `challenger_share` or `study`, so that only servers with that setting run it."""

    @property
    def kind(self) -> str:
        return str(self.__struct_config__.tag)


class VersionStage(Stage, frozen=True, kw_only=True):
    """A version on trial. It lasts until it is stopped, or another model becomes champion."""

    version: str
    control: Control
    champion: str | None
    """The trained version of the champion that it began under."""


class Shadow(VersionStage, frozen=True, tag="shadow"):
    """The control answers every request, and the version's decisions are only recorded."""


class SplitTest(VersionStage, frozen=True, tag="test"):
    """An A/B test: the version gets `share` of the units, and the control the others."""

    experiment: str
    share: float


class StudyStage(Stage, frozen=True, tag="study"):
    """A filter study, whose control and pending arms divide `share` of the units equally."""

    name: str
    share: float


AnyStage = Shadow | SplitTest | StudyStage


class Holdback(Struct, frozen=True):
    """A lasting arm on today's ranking."""

    experiment: str
    share: float
    quality_thresholds: dict[str, float]
    """The filter in force when it began, so that a later study's gain is measured too."""
    since: datetime = field(default_factory=now)


class RolloutPlan(Struct, frozen=True):
    stage: AnyStage | None = None
    holdback: Holdback | None = None
    baseline: str | None = None
    """The version whose record of today's ranking is served while there is no champion."""
    ended: tuple[str, ...] = ()
    """The challenger of each test that has ended, and HOLDBACK for each holdback."""
    format_version: int = FORMAT_VERSION

    def without_stage(self) -> Self:
        ended = self._ending(self.stage.version) if isinstance(self.stage, SplitTest) else self
        return replace(ended, stage=None)

    def without_holdback(self) -> Self:
        return replace(self._ending(HOLDBACK), holdback=None) if self.holdback else self

    def new_test(
        self, version: str, control: Control, champion: str | None, share: float
    ) -> SplitTest:
        name = f"{TODAY if control == TODAY else f'v{champion}'}/v{version}"
        return SplitTest(
            self._numbered(name, version),
            share,
            version=version,
            control=control,
            champion=champion,
        )

    def new_holdback(self, share: float, quality_thresholds: dict[str, float]) -> Holdback:
        return Holdback(self._numbered(HOLDBACK, HOLDBACK), share, quality_thresholds)

    def _ending(self, subject: str) -> Self:
        return replace(self, ended=(*self.ended, subject)[-_REMEMBERED_ENDS:])

    def _numbered(self, name: str, subject: str) -> str:
        """A repeat is another experiment, with its units dealt afresh."""
        earlier = self.ended.count(subject)
        return f"{name}.{earlier + 1}" if earlier else name


def read_plan(registry: Registry, champion: str | None) -> RolloutPlan:
    """The plan in force under this champion, even if its alias was moved by hand."""
    try:
        plan = msgspec.json.decode(registry.tags().get(TAG, "{}"), type=RolloutPlan)
    except msgspec.DecodeError as error:
        raise InputError(
            f"The tag {TAG} of the model {registry.name!r} is damaged, or from a newer darwo: "
            f"{error}. Upgrade darwo, or delete the tag in MLflow to end all rollouts."
        ) from None
    if plan.format_version > FORMAT_VERSION:
        raise InputError(f"The rollout of {registry.name!r} is from a newer darwo. Upgrade darwo.")
    stage = plan.stage
    line = champion and trained_of(registry, champion)
    return (
        plan.without_stage() if isinstance(stage, VersionStage) and stage.champion != line else plan
    )


def current_plan(registry: Registry) -> RolloutPlan:
    return read_plan(registry, registry.aliases().get(CHAMPION))


def write_plan(registry: Registry, plan: RolloutPlan) -> None:
    """Call while `locked`."""
    registry.hold("rollout", [plan.stage.version] if isinstance(plan.stage, VersionStage) else [])
    registry.set_tag(TAG, msgspec.json.encode(plan).decode())


def in_words(stage: AnyStage) -> str:
    match stage:
        case Shadow():
            return f"the shadow of version {stage.version}"
        case SplitTest():
            return f"the test {stage.experiment}"
        case StudyStage():
            return f"the study {stage.name}"
