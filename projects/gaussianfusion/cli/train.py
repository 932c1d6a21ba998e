"""Train a model, and print the path of its best checkpoint."""

import argparse
from pathlib import Path

from gaussianfusion.cli import options


def configure(parser: argparse.ArgumentParser) -> None:
    options.add_run_options(parser)
    add = parser.add_argument
    add("--seed", type=options.whole, help="default: 0")
    add("--epochs", type=options.count, help="the stages and the learning rate scale to it")
    add("--no-pretrained", action="store_true", help="start the backbone from random weights")
    add("--pretrained-2d", metavar="CHECKPOINT", help="start from a run of pretrain_2d")
    add("--resume", nargs="?", const="auto", metavar="CHECKPOINT", help="default: W/last.pth")


def run(args: argparse.Namespace) -> Path | None:
    cfg = options.run_config(args)
    from gaussianfusion.engine import launch
    from gaussianfusion.engine.building import drop_pretraining

    if args.seed is not None:
        cfg.randomness.seed = args.seed
    if args.epochs is not None:
        cfg.train_cfg.max_epochs = args.epochs
    if args.no_pretrained:
        drop_pretraining(cfg.model)
    if args.pretrained_2d:
        cfg.pretrained_2d = args.pretrained_2d
    if args.resume is not None:
        chosen = args.epochs or "train_cfg.max_epochs" in options.cfg_options(args)
        launch.continue_from(cfg, None if args.resume == "auto" else args.resume, not chosen)
    best = launch.train(cfg)
    return best if options.first_process(args) else None
