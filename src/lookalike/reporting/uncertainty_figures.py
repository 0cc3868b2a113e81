"""The figures of the report's part on uncertainty."""

from lookalike.evaluation.records import CampaignWidth, Series, UncertaintyChecks
from lookalike.reporting.figures import (
    BLUE,
    GREY,
    ORANGE,
    Spec,
    bars,
    error_bars,
    figure,
    label,
    line,
    predicted_against_observed,
)

NAMES = {"evidence": "evidence (default)", "mc_dropout": "MC dropout"}
COLOURS = {"evidence": BLUE, "mc_dropout": ORANGE}
# More bars could not carry their labels.
MAX_BARS = 30


def _reliability(bins: Series) -> Spec:
    points = line("", bins["predicted"], bins["observed"], BLUE, "markers") | {"error_y": error_bars(bins["error"])}
    return predicted_against_observed([points], max(bins["predicted"] + bins["observed"]))


def _distributions(checks: UncertaintyChecks) -> Spec:
    def area(name: str, bins: Series, colour: str) -> Spec:
        return line(name, bins["value"], bins["share"], colour, "lines") | {"fill": "tozeroy"}

    traces = [
        area(f"epistemic, {NAMES[name]}", method.histograms["epistemic"], COLOURS[name])
        for name, method in checks.methods.items()
    ]
    traces.append(area("aleatoric", checks.methods[checks.method].histograms["aleatoric"], GREY))
    x: Spec = {"title": "Nats", "type": "log", "exponentformat": "power", "dtick": 1}
    return figure(traces, x, {"title": "Share of rows", "tickformat": ".0%"})


def _by_evidence(checks: UncertaintyChecks, column: str, title: str) -> Spec:
    traces = []
    for name, method in checks.methods.items():
        buckets = [f"{rows:.0f}+" if rows else "none" for rows in method.by_evidence["from_rows"]]
        traces.append(line(NAMES[name], buckets, method.by_evidence[column], COLOURS[name]))
    x: Spec = {"title": f"Earlier rows with the same {label(checks.id)}", "type": "category"}
    return figure(traces, x, {"title": title, "rangemode": "tozero"})


def _campaigns(rows: list[CampaignWidth]) -> Spec | None:
    if not rows:
        return None
    places = list(range(len(rows)))
    clicks = ["" if row.clicks is None else f"{row.clicks:,}" for row in rows]
    widths = bars("", places, [row.logit_width for row in rows]) | {"text": clicks}
    x: Spec = {"title": "Campaign", "tickvals": places, "ticktext": [label(row.campaign) for row in rows]}
    return figure([widths], x, {"title": "Mean width, in logits"})


def all_of(checks: UncertaintyChecks) -> dict[str, Spec | None]:
    """Returns the figures by the names that the templates use."""
    used = checks.methods[checks.method]
    return {
        "reliability": _reliability(used.reliability),
        "distributions": _distributions(checks),
        "width_by_evidence": _by_evidence(checks, "logit_width", "Mean width, in logits"),
        "epistemic_by_evidence": _by_evidence(checks, "epistemic", "Mean epistemic, in nats"),
        "more_data": _campaigns(used.campaigns[:MAX_BARS]),
    }
