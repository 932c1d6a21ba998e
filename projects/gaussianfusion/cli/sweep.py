"""Run a grid of configs and seeds, skipping what is finished, and print one table."""

import argparse
from pathlib import Path

from gaussianfusion.cli import options
from gaussianfusion.errors import UserError


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("file", metavar="FILE", help="a YAML file, or a packaged name such as thesis")
    add("--data", type=Path, metavar="DIR")
    add("--work-dir", type=Path, metavar="W", help="default: work_dirs/<file>[_<overlay>][_small]")
    add("--small", action="store_true", help="take each config from small/")
    add("--overlay", metavar="NAME", help="settings to lay over each config: thesis, or a file")
    add("--seeds", nargs="+", type=options.whole, metavar="S", help="for grids that name none")
    add("--only", nargs="+", metavar="SETTING", help="run these alone; a * matches any text")
    add("--jobs", type=options.count, metavar="N", help="runs at a time (default: one a GPU)")
    options.add_cfg_options(parser)


def run(args: argparse.Namespace) -> str:
    from gaussianfusion.experiments.sweep_file import plan, read_sweep, select
    from gaussianfusion.experiments.sweep_runs import LOG, execute
    from gaussianfusion.experiments.sweep_summary import summarise

    sweep = read_sweep(args.file)
    for key in ("data", "work_dir", "small", "overlay", "seeds"):
        setattr(sweep, key, getattr(args, key) or getattr(sweep, key))
    # Each form of a sweep has its own folder, so that none replaces another's runs.
    parts = [
        Path(part).stem for part in (args.file, args.overlay, "small" if args.small else "") if part
    ]
    out = sweep.work_dir = sweep.work_dir or Path("work_dirs", "_".join(parts))
    runs = plan(sweep, options.cfg_options(args))
    if args.only:
        runs = select(runs, args.only)
        if sweep.baseline not in [run.setting for run in runs]:
            sweep.baseline = None
    failed = [run.folder for run in execute(runs, sweep, args.jobs)]
    finished = [run for run in runs if run.folder not in failed]
    table = summarise(finished, sweep, out) if finished else ""
    if failed:
        print(table)
        raise UserError(
            f"{len(failed)} of {len(runs)} runs failed; the first one's cause is at the end of "
            f"{failed[0] / LOG}. Mend it and run the sweep again: finished runs are kept."
        )
    print(f"The plots are in {out / 'report.html'}")
    return table
