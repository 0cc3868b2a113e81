"""Hands the groundwork from the stage `prior` to `evaluate` and `promote`, which would each do it again.

It is no output for DVC: it is large, and a stage that lacks it, as after `dvc pull`, only takes longer.
"""

from lookalike.core.batches import Events
from lookalike.core.files import atomic, hash_value, remove
from lookalike.pipeline.context import manifest_of
from lookalike.pipeline.summaries import EncodeSummary, PriorSummary, read_summary
from lookalike.scoring.groundwork import Groundwork
from lookalike.workspace.paths import Workspace

FOLDER = "groundwork"
"""In the workspace's local folder."""


def _key(workspace: Workspace, prior: str) -> str:
    manifest = manifest_of(workspace, "prior")
    return hash_value(read_summary(workspace, EncodeSummary).log, prior, manifest.settings, manifest.code)


def save(workspace: Workspace, prior: str, groundwork: Groundwork) -> None:
    """Keeps the groundwork of the prior with this hash."""
    with atomic(workspace.local / FOLDER / _key(workspace, prior)) as scratch:
        groundwork.save(scratch)


def load(workspace: Workspace, events: Events) -> Groundwork | None:
    """Returns the groundwork of the workspace's prior, if it is there."""
    folder = workspace.local / FOLDER / _key(workspace, read_summary(workspace, PriorSummary).prior)
    return Groundwork.load(folder, events) if folder.exists() else None


def clear(workspace: Workspace) -> None:
    remove(workspace.local / FOLDER)
