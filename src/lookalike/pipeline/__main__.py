"""What DVC calls for each stage, through a workspace's stage.sh, and what the runner starts as its worker."""

import faulthandler
import os
import sys
from pathlib import Path

from lookalike.pipeline import worker


def main(name: str, *arguments: str) -> int:
    """Returns the exit status."""
    if name != "--worker" and worker.FOLDER_VARIABLE in os.environ:
        return worker.hand_over(name)

    from lookalike.compute.memory import collect_rarely

    faulthandler.enable()
    collect_rarely()
    from lookalike.pipeline.execution import run_stage
    from lookalike.pipeline.registry import STUDIES
    from lookalike.releases.exports import export_live
    from lookalike.releases.mlflow_sync import sync
    from lookalike.releases.state import State
    from lookalike.workspace.paths import Workspace

    if name == "--worker":
        descriptor, folder = arguments
        worker.serve(int(descriptor), Path(folder), run_stage)
        return 0
    failure = run_stage(name)
    if failure:
        print(f"Error: {failure.message}", file=sys.stderr)
    # With a bare `dvc repro` there is no runner to do this at the end.
    if failure or name == "report" or name in STUDIES:
        workspace = Workspace.at(Path.cwd())
        export_live(State(workspace))
        sync(workspace)
    return failure.status if failure else 0


if __name__ == "__main__":
    status = main(*sys.argv[1:])
    sys.stdout.flush()
    sys.stderr.flush()
    # Everything is written; unloading torch and MLflow would cost half a second more.
    os._exit(status)
