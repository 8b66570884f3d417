"""`darwo tune`."""

from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated, Any

import typer

from darwo.cli import experiments
from darwo.cli.shared import JsonOption, ProjectOption, SchedulerOption, emit, open_project
from darwo.cli.tune_output import (
    describe_arms,
    describe_pending,
    describe_plan,
    describe_recommendation,
    describe_simulation,
)
from darwo.cli.tune_start import ranges, start

if TYPE_CHECKING:
    from darwo.registry.study import Plan, Study

group = typer.Typer(
    help="Tune ad quality filters in a few A/B rounds.\n\nExample: darwo tune simulate",
    no_args_is_help=True,
)
group.command()(start)

StudyOption = Annotated[
    str | None, typer.Option("--study", metavar="NAME", help="Default: the newest study.")
]


@group.command()
def ask(
    arms: Annotated[
        int | None,
        typer.Option("--arms", "-n", min=1, max=20, help="How many. Default: 3 at first, then 1."),
    ] = None,
    arm: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME=VALUE,...", help="An arm of your own choice. May be repeated."),
    ] = None,
    more: Annotated[
        bool, typer.Option("--more", help="Open a round while earlier results are still due.")
    ] = False,
    study: StudyOption = None,
    project: ProjectOption = None,
    as_json: JsonOption = False,
) -> None:
    """The arms to run next. Asking again gives the same ones until their results are told.

    Example: darwo tune ask --arms 3 --arm quality=0.5
    """
    from darwo.training.afa.steps import Steps

    steps = Steps.resume(open_project(project), study)
    first = next(iter(steps.study.plan.bounds))
    chosen = [experiments.numbers("--arm", [text], first) for text in arm or ()]
    changed = steps.ask(arms, chosen, more)
    recommendation = steps.recommend()
    result = {
        "study": steps.study.name,
        "control": steps.study.plan.control,
        "arms": steps.study.arms("pending"),
        "changed": changed,
        "stop": recommendation.stop,
    }
    if not result["arms"]:
        emit(as_json, result, f"{recommendation.advice} --arms N gives arms all the same.")
        return
    emit(
        as_json,
        result,
        "Run these arms side by side:" if changed else "These arms are still pending:",
        *describe_pending(steps.study),
        *[recommendation.advice] * recommendation.stop,
        f"Then: `darwo tune tell RESULTS`, with columns {_needed_columns(steps.study.plan)}.",
    )


@group.command()
def tell(
    results: experiments.ResultsArgument,
    correct: Annotated[
        bool, typer.Option("--correct", help="Replace results that were told before.")
    ] = False,
    force: Annotated[
        bool, typer.Option("--force", help="Accept a round in spite of a sample ratio mismatch.")
    ] = False,
    control: experiments.ControlOption = None,
    share: experiments.ShareOption = None,
    decisions: experiments.DecisionsOption = None,
    experiment: experiments.ExperimentOption = None,
    cumulative: experiments.CumulativeOption = None,
    allowance: experiments.AllowanceOption = None,
    study: StudyOption = None,
    project: ProjectOption = None,
    as_json: JsonOption = False,
) -> None:
    """Store a round's results, in any form that `darwo lift` reads.

    Example: darwo tune tell results.csv
    """
    from darwo.experiments.design import Design
    from darwo.experiments.reading import read_results
    from darwo.training.afa.steps import Steps

    opened = open_project(project)
    design = Design(control, experiment, experiments.shares(share), cumulative, allowance)
    steps = Steps.resume(opened, study)
    export = read_results(results, opened, decisions, experiment, steps.study)
    changed, comparison = steps.tell(export, design, correct, force)
    recommendation = steps.recommend()
    result = {
        "changed": changed,
        "recommendation": asdict(recommendation),
        "sample_ratio": comparison.sample_ratios,
        "notes": comparison.notes,
    }
    emit(
        as_json,
        _summary(steps.study) | result,
        "Stored the results." if changed else "Nothing changed: these arms were told or dropped.",
        *comparison.notes,
        *describe_arms(steps.study),
        *describe_recommendation(recommendation),
    )


@group.command()
def drop(
    arms: Annotated[list[str], typer.Argument(metavar="ARM...", help="The arms' names.")],
    study: StudyOption = None,
    project: ProjectOption = None,
    as_json: JsonOption = False,
) -> None:
    """Withdraw an arm that will not run, or whose results are void. `tell --correct` restores it.

    Example: darwo tune drop filter-2
    """
    from darwo.training.afa.steps import Steps

    steps = Steps.resume(open_project(project), study)
    changed = steps.drop(arms)
    emit(as_json, _summary(steps.study) | {"changed": changed}, *describe_arms(steps.study))


@group.command()
def widen(
    threshold: Annotated[
        list[str],
        typer.Option(metavar="NAME=LOW:HIGH", help="A range that the bounds must take in."),
    ],
    study: StudyOption = None,
    project: ProjectOption = None,
    as_json: JsonOption = False,
) -> None:
    """Widen a study's bounds, keeping its arms and results. Bounds never shrink.

    Example: darwo tune widen --threshold quality=0.1:0.6
    """
    from darwo.training.afa.steps import Steps

    steps = Steps.resume(open_project(project), study)
    changed = steps.widen(ranges(threshold, next(iter(steps.study.plan.bounds))))
    emit(as_json, _summary(steps.study) | {"changed": changed}, *describe_plan(steps.study))


@group.command()
def status(
    study: StudyOption = None, project: ProjectOption = None, as_json: JsonOption = False
) -> None:
    """Each arm's lifts, as in the paper's Table 1, and the recommendation so far.

    Example: darwo tune status --study filter
    """
    from darwo.training.afa.steps import Steps

    steps = Steps.resume(open_project(project), study)
    recommendation, names = steps.recommend(), steps.studies.names()
    uri = steps.studies.tracking.shown_uri
    viewer = steps.studies.tracking.viewer
    others = ", ".join(name for name in names if name != steps.study.name)
    result = {"recommendation": asdict(recommendation), "studies": names, "tracking_uri": uri}
    emit(
        as_json,
        _summary(steps.study) | result,
        *describe_plan(steps.study),
        *describe_arms(steps.study),
        *describe_recommendation(recommendation),
        f"Each round's figure is in MLflow: {viewer}",
        *[f"Other studies: {others}"] * bool(others),
    )


@group.command()
def recommend(
    log: Annotated[
        str | None,
        typer.Option(
            "--train",
            metavar="LOG",
            help="Also train on this log under the recommended filter, and register a challenger.",
        ),
    ] = None,
    scheduler: SchedulerOption = None,
    study: StudyOption = None,
    project: ProjectOption = None,
    as_json: JsonOption = False,
) -> None:
    """The thresholds to ship, what to expect of them, and whether to run another round.

    Example: darwo tune recommend --train log.parquet
    """
    from darwo.training.afa.steps import Steps

    opened = open_project(project)
    steps = Steps.resume(opened, study)
    recommendation = steps.recommend()
    result = {"study": steps.study.name, **asdict(recommendation)}
    lines = list(describe_recommendation(recommendation))
    if log is not None:
        from darwo.api.train import train
        from darwo.training.afa.release import training_options

        options = training_options(opened, steps.study, recommendation.thresholds)
        trained = train(log, scheduler=scheduler, project=opened.root, **options)
        result |= trained.to_dict()
        lines += trained.describe()
    emit(as_json, result, *lines)


@group.command()
def simulate(
    rounds: Annotated[int, typer.Option(min=1, max=20, help="Weeks of traffic.")] = 4,
    thresholds: Annotated[int, typer.Option(min=1, max=5, help="How many to tune.")] = 1,
    max_ctr_loss: Annotated[
        float, typer.Option(metavar="PCT", help="The percentage of CTR that may be lost.")
    ] = 1.0,
    seed: Annotated[int, typer.Option(min=0, max=2**32, help="Picks the market.")] = 0,
    project: ProjectOption = None,
    as_json: JsonOption = False,
) -> None:
    """Run a whole study on a simulated market, and check its recommendation against the truth.

    Example: darwo tune simulate --rounds 6 --thresholds 2
    """
    from darwo.training.afa.simulation import simulate_study

    simulated = simulate_study(
        open_project(project), rounds, seed, thresholds=thresholds, max_ctr_loss=max_ctr_loss
    )
    emit(as_json, simulated.summary(), *describe_simulation(simulated))


def _needed_columns(plan: "Plan") -> str:
    columns = ["arm", "queries", "ads_shown", "clicks"]
    columns += ["quality_mean"] * (plan.max_quality_loss is not None)
    columns += ["revenue"] * (plan.maximize == "revenue" or plan.max_revenue_loss is not None)
    return ", ".join(columns)


def _summary(study: "Study") -> dict[str, Any]:
    return {"study": study.name, "run_id": study.run_id, "plan": study.plan, "arms": study.arms()}
