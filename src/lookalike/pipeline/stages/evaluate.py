"""Scores the model and the baseline on the test rows."""

import pyarrow as pa

from lookalike.core.files import write_json
from lookalike.data.records import as_json, write_record
from lookalike.data.writing import write_tables
from lookalike.evaluation.backtest import backtest, baseline
from lookalike.evaluation.forecasts import backtest_forecasts
from lookalike.evaluation.incumbent import against_incumbent
from lookalike.evaluation.outcomes import backtest_outcomes
from lookalike.evaluation.records import BacktestDetails
from lookalike.models.model import Model
from lookalike.pipeline import groundwork_cache
from lookalike.pipeline.context import Context, Summary
from lookalike.releases import tracking
from lookalike.scoring.bundle import Parent
from lookalike.store.log import Log
from lookalike.workspace import paths


def run(context: Context) -> Summary:
    settings = context.settings
    top_percent = context.settings.evaluate.top_percent
    log = Log.load(context / paths.ENCODED)
    parent = Parent.load(context / paths.PARENT, log.marks.get("inherited"))
    prior = Model.load(context / paths.PRIOR)
    result = backtest(prior, log, settings, parent, groundwork_cache.load(context.workspace, log.events))
    outcomes = backtest_outcomes(prior, result, settings)
    metrics = result.metrics(top_percent)
    lift = result.lift()
    calibration = result.calibration()
    details = BacktestDetails(
        top_percent=top_percent,
        campaigns=result.by_campaign(top_percent),
        baseline=baseline(log, top_percent, result.predictor.bundle),
        lift=lift,
        calibration=calibration,
        incumbent=against_incumbent(result),
        outcomes=outcomes,
    )
    result.predictor.bundle.save(context / paths.BACKTEST_MODEL)
    result.predictor.customizations.save(context / paths.BACKTEST_MODEL)
    if correction := backtest_forecasts(result):
        write_record(context / paths.CORRECTION, correction)
    write_json(context / paths.METRICS, metrics)
    write_json(context / paths.BACKTEST, as_json(details))
    write_tables([pa.table(lift)], context / paths.PLOTS / "lift.csv")
    write_tables([pa.table(calibration["customized"])], context / paths.PLOTS / "calibration.csv")

    flat = {f"{model}_{name}": value for model in metrics for name, value in metrics[model].items()}
    flat |= {f"outcome_{name}": value for name, value in vars(outcomes).items()} if outcomes else {}
    tags = {"prior": context.summary("prior")["prior"]}
    with tracking.record(context.workspace, "backtest", "backtest", tags) as tracked:
        tracked.log(context.manifest.settings, flat)
    shown = ("gauc", "campaign_logloss", "auc", "logloss")
    summary: Summary = {f"{model}_{name}": metrics[model][name] for name in shown for model in metrics}
    return summary | {"tracked_run": tracked.id}
