"""The `gfpp` command.

Each module here is one command, with `configure(parser)` and `run(args)`. They import the
package inside `run`, so that `--help` answers at once.
"""

import argparse
import contextlib
import importlib
import json
import logging
import sys
from collections.abc import Sequence

from gaussianfusion.cli.options import Printout
from gaussianfusion.errors import UserError
from gaussianfusion.process import tune_process

COMMANDS = (
    "simulate",
    "convert",
    "check",
    "label",
    "calibrate",
    "train",
    "teach",
    "train-ranger",
    "test",
    "score",
    "sweep",
    "predict",
    "track",
    "run",
    "export",
    "benchmark",
)
# What a light installation lacks, and the extra that has it.
_INSTALLED_BY = {
    **dict.fromkeys(["torch", "torchvision", "timm", "mmcv", "mmdet", "mmdet3d", "mmengine"], ""),
    **dict.fromkeys(["matplotlib", "jinja2", "pycocotools", "nuscenes", "shapely", "yaml"], ""),
    **dict.fromkeys(["av", "dpkt", "rosbags", "serial", "websockets"], "[sources]"),
}


def build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="gfpp", description="3D obstacles from a ship's camera and marine radar."
    )
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for name in COMMANDS:
        module = importlib.import_module(f"{__name__}.{name.replace('-', '_')}")
        command = commands.add_parser(name, help=module.__doc__, description=module.__doc__)
        module.configure(command)
        command.set_defaults(run=module.run)
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command. Its result goes to standard output, and all else to standard error."""
    args = build_parser().parse_args(argv)
    tune_process()
    logging.raiseExceptions = False  # On a full disk each line of the log would print a traceback.
    try:
        with contextlib.redirect_stdout(sys.stderr):
            result = args.run(args)
    except UserError as error:
        # An error from a loader's worker arrives with that worker's traceback before it.
        status, message = 2, str(error).rpartition(f"{UserError.__name__}: ")[2].strip()
    except ModuleNotFoundError as error:
        package = str(error.name).partition(".")[0]
        if package not in _INSTALLED_BY:
            raise
        remedy = f"pip install '.{_INSTALLED_BY[package]}'"
        status, message = 2, f"This needs {package}, which is not installed here. Run: {remedy}"
    except OSError as error:
        status, message = 2, f"{error}. Check the path, its permissions and the free space."
    except KeyboardInterrupt:
        status, message = 130, "interrupted"
    else:
        if isinstance(result, Printout):
            result = result.text if sys.stdout.isatty() else result.data
        if result is not None:
            print(json.dumps(result, indent=2) if isinstance(result, dict) else result)
        return 0
    # Only now has the error let go of the progress bars, which write a last line as they close.
    print(f"gfpp: {message}", file=sys.stderr)
    return status
