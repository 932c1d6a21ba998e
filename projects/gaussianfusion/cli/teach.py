"""Train a small, fast model on a recording that has no labels. A pretrained detector teaches it."""

import argparse
from pathlib import Path

from gaussianfusion.cli import options

_VALIDATIONS = 4


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("source", type=Path, metavar="SRC", help="a recording, a converted folder, or pictures")
    add(
        "--work-dir",
        type=Path,
        default=Path("work_dirs/taught"),
        metavar="W",
        help="for the labels and the model (default: %(default)s)",
    )
    add(
        "--detector",
        default="facebook/detr-resnet-50",
        metavar="NAME",
        help="the teacher (default: %(default)s)",
    )
    add("--classes", nargs="+", default=(), metavar="NAME", help=options.CLASSES_HELP)
    add(
        "--threshold",
        type=options.positive,
        default=0.7,
        help="the teacher's least score for a label (default: %(default)s)",
    )
    add(
        "--max-frames",
        type=options.count,
        default=300,
        metavar="N",
        help="for the teacher to look at, spread over SRC (default: %(default)s)",
    )
    add("--epochs", type=options.count, help="default: as many as give about 2,400 steps")
    add("--seed", type=options.whole, default=0, help="default: 0")
    options.add_cfg_options(parser)


def run(args: argparse.Namespace) -> Path:
    from gaussianfusion.datasets.label_sets import read_folder
    from gaussianfusion.experiments.teaching import converted, student_config, student_epochs
    from gaussianfusion.labelling.teacher import Teacher
    from gaussianfusion.labelling.workflow import label

    frames, labelled = converted(args.source, args.work_dir / "frames"), args.work_dir / "labelled"
    from gaussianfusion.engine import launch
    from gaussianfusion.engine.config import read_config

    overrides, columns = options.cfg_options(args), read_folder(frames)[0]["radar_columns"]
    teacher = Teacher(args.detector, columns, args.classes, args.threshold, args.max_frames)
    print(label(frames, teacher, labelled, merge=True, keep_others=False))
    cfg = read_config(student_config(labelled), overrides)
    cfg.data_root, cfg.work_dir = str(labelled), str(args.work_dir)
    cfg.randomness.seed = args.seed
    epochs = args.epochs or student_epochs(labelled, cfg.train_dataloader.batch_size)
    cfg.train_cfg.update(max_epochs=epochs, val_interval=max(1, epochs // _VALIDATIONS))
    cfg.merge_from_dict(overrides)  # They win over the schedule above, too.
    return launch.train(cfg)
