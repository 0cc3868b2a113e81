"""Gathers what the report shows of a release, from state/ and the evaluation that the release has kept."""

from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pydantic import TypeAdapter

from lookalike.audiences.records import OUTCOME_FIGURES
from lookalike.config import params
from lookalike.config.settings import Settings
from lookalike.core.files import read_json
from lookalike.core.metrics import Metrics
from lookalike.data.validation.checks import Check
from lookalike.evaluation.lift import observed_lifts
from lookalike.evaluation.promises import promises
from lookalike.evaluation.records import BacktestDetails, UncertaintyChecks
from lookalike.intake.deliveries import Deliveries
from lookalike.pipeline.registry import STAGES
from lookalike.pipeline.summaries import PromoteSummary, read_summary
from lookalike.releases.audience_files import read_audience
from lookalike.releases.records import Release
from lookalike.releases.state import State
from lookalike.reporting import facts
from lookalike.reporting.facts import ReportFacts, SimulatedTruth
from lookalike.studies.records import StudyTable
from lookalike.training.records import LearningPoint
from lookalike.workspace import paths
from lookalike.workspace.paths import Workspace

CURVE = f"{paths.PRIOR}/curve.json"
TRUTH_COLUMNS = ("true_ctr", "true_random_ctr", "true_best_ctr", "true_value", "true_random_value", "true_best_value")


def _read[T](path: Path, kind: type[T]) -> T:
    return TypeAdapter(kind).validate_json(path.read_bytes())


def _truth(state: State, release: Release, settings: Settings, members: dict[str, pa.ChunkedArray]) -> SimulatedTruth:
    """Returns the simulator's true click rates of the audiences, or nothing for real data."""
    if settings.data.dataset != "simulated":
        return SimulatedTruth()
    from lookalike.evaluation.truth import Truth

    live = state.load(release)
    truth = Truth.of(settings, live.catalog)
    if truth is None:
        return SimulatedTruth()
    users = live.catalog.dictionary(live.catalog.schema.user)
    stories = dict(zip(truth.market.campaign_ids, truth.market.stories, strict=True))
    rates = {
        campaign: truth.of_audience(live, live.campaign_code(campaign), users.codes_of(ids.to_pylist()))
        for campaign, ids in members.items()
        if len(ids) and campaign in stories
    }
    return SimulatedTruth(rates, stories)


def _overlap(members: dict[str, pa.ChunkedArray]) -> list[int]:
    """Returns the numbers of users who are in one audience, in two, and so on."""
    places = pa.chunked_array([chunk for ids in members.values() for chunk in ids.chunks], pa.string())
    users: list[int] = np.bincount(pc.value_counts(places).field("counts").to_numpy())[1:].tolist()
    return users


def _why_newest_is_not_live(state: State, release: Release) -> str | None:
    """Returns a sentence about the newest model, if that is not the live one."""
    if not (state.workspace / STAGES["promote"].summary).exists():
        return None
    gate = read_summary(state.workspace, PromoteSummary)
    if gate.challenger == release.model:
        return None
    return gate.reason if gate.verdict == "rejected" else "It was rolled back."


def mean_rates(release: Release, truth: SimulatedTruth) -> dict[str, float]:
    """Returns the audiences' mean rates, by the names of their columns in campaigns.csv."""
    columns = {
        **{
            name: [getattr(entry, name) for entry in release.audiences if getattr(entry, name) is not None]
            for name in ("expected_ctr", "pool_ctr", *OUTCOME_FIGURES)
        },
        **{name: [rates[name] for rates in truth.rates.values() if name in rates] for name in TRUTH_COLUMNS},
    }
    return {name: sum(values) / len(values) for name, values in columns.items() if values}


def gather_facts(state: State, release: Release, kept: Workspace) -> ReportFacts:
    """`kept` holds the release's copy of the files in work/."""
    settings = params.parse(read_json(kept / STAGES["report"].manifest)["settings"])
    members = {entry.campaign: read_audience(state, release, entry)["user_id"] for entry in release.audiences}
    truth = _truth(state, release, settings, members)
    deliveries = Deliveries(state)
    delivered = [each.delivered for each in deliveries.ledger.counted() if each.delivered]
    studies = sorted((state.workspace / paths.STUDY_RESULTS).glob("[!.]*.json"))
    return ReportFacts(
        release=release.id,
        model=release.model,
        audiences=release.audiences,
        correction=release.correction,
        overlap=_overlap(members),
        max_per_user=release.settings["audiences"].get("max_per_user"),
        rates=mean_rates(release, truth),
        truth=truth,
        outcome_remarks=state.about("customized", release.customized).get("outcome_remarks", []),
        dataset=settings.data.dataset,
        data=_read(kept / STAGES["encode"].summary, facts.DataSummary),
        checks=_read(kept / paths.CHECKS, list[Check]),
        prior=_read(kept / STAGES["prior"].summary, facts.PriorSummary),
        curve=_read(kept / CURVE, list[LearningPoint]),
        metrics=_read(kept / paths.METRICS, dict[str, Metrics]),
        backtest=_read(kept / paths.BACKTEST, BacktestDetails),
        uncertainty=_read(kept / paths.UNCERTAINTY, UncertaintyChecks),
        gate=_read(kept / STAGES["promote"].summary, facts.GateSummary),
        newest_not_live=_why_newest_is_not_live(state, release),
        feedback_files=len(release.feedback),
        quarantined={each.file: each.reason for each in deliveries.quarantined()},
        held={each.file: each.reason for each in deliveries.held()},
        notes=deliveries.ledger.notes,
        promises=promises(delivered, settings.data.negative_rate),
        has_random_slice=release.has_random_slice,
        lifts=observed_lifts(deliveries.served()),
        running_backtest=deliveries.running_backtest(),
        studies={path.stem: StudyTable.load(path) for path in studies},
    )
