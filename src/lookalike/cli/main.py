"""The entry point: gathers the commands, and turns errors into messages and exit statuses.

Each command and its options stand in one module of this package, on that module's `commands`. Those modules import
the rest of Lookalike inside their functions, so that --help is instant.
"""

import gc
import sys

import typer

from lookalike.cli import audience, expand, init, operate, releases, run, score, serve, status, study, ui
from lookalike.cli.options import StrictGroup
from lookalike.compute.memory import collect_rarely
from lookalike.core.errors import InputError, StageFailed, disk_full

app = typer.Typer(
    cls=StrictGroup,
    result_callback=releases.restore_outputs_here,
    help="From an ad click log to each campaign's best audience. Commands act on the current folder's workspace.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for module in (init, run, score, audience, expand, study, operate, releases, status, serve, ui):
    app.add_typer(module.commands)


def main() -> None:
    """Runs the command line. Bad input exits with status 2, and a failed stage or a full disk with 1."""
    collect_rarely()
    try:
        app()
    except InputError as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(2)
    except Exception as error:
        if not (disk_full(error) or isinstance(error, StageFailed)):
            raise
        sys.exit(f"Error: {disk_full(error) or error}")
    finally:
        # On its way out, Python would otherwise search all imported code for garbage.
        gc.freeze()
