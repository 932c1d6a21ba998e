import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
import yaml
from mmdet3d.registry import DATASETS
from mmengine.dataset import pseudo_collate
from mmengine.optim import build_optim_wrapper

from gaussianfusion.engine.building import build_detector
from gaussianfusion.engine.fitting import fit_to_data, read_metainfo
from gaussianfusion.experiments.sweep_file import SweepFile, plan, read_sweep
from gaussianfusion.experiments.sweep_runs import _stages, is_finished
from gaussianfusion.experiments.sweep_summary import over_seeds
from gaussianfusion.files import write_text
from gaussianfusion.models.checkpoints import read_checkpoint
from helpers import TINY as SIZES
from helpers import tiny_config

TINY = {**SIZES, "model.backbone.pretrained": False}


@pytest.mark.parametrize("overlay", [None, "thesis"])
def test_all_32_settings_take_a_step(tiny, overlay):
    sweep = read_sweep("thesis")
    sweep.small, sweep.data, sweep.overlay, sweep.options = True, tiny, overlay, TINY
    runs = plan(sweep)
    settings = {run.setting: fit_to_data(run.cfg) for run in runs}
    assert len(runs) == 48 and len({repr(cfg.model) for cfg in settings.values()}) == 32
    dataset = DATASETS.build(
        dict(next(iter(settings.values())).train_dataloader.dataset, cache_dir=None)
    )
    batch = pseudo_collate([dataset[index] for index in (0, 1, 4)])
    for cfg in settings.values():
        model = build_detector(cfg.model, read_metainfo(cfg))
        model.set_priors(batch)
        weight = model.bbox_head.secondary["rotation"].first.weight
        before = weight.clone()
        cfg.optim_wrapper.pop("paramwise_cfg")
        assert model.train_step(batch, build_optim_wrapper(model, cfg.optim_wrapper))[
            "loss"
        ].isfinite()
        assert weight.isfinite().all() and not weight.equal(before)


def test_a_sweep_survives_a_failed_run_and_skips_finished_ones(tiny, tmp_path, gfpp, refused):
    def sweep(broken):
        variants = dict(a={}, b={"model.bbox_head.train_frustums": broken})
        grids = [
            dict(configs=["centernet"], seeds=[0, 1]),
            dict(configs=["centerfusion"], variants=variants),
        ]
        options = dict(TINY, train_window=[128, 64], **{"train_cfg.max_epochs": 1})
        (tmp_path / "s.yaml").write_text(
            yaml.safe_dump(dict(small=True, grids=grids, options=options))
        )
        return "sweep", tmp_path / "s.yaml", "--data", tiny, "--work-dir", tmp_path, "--jobs", 2

    assert "1 of 4 runs failed" in refused(*sweep("guesses"))
    assert "guesses" in (tmp_path / "centerfusion.b/seed0/sweep.log").read_text()
    made = {path: path.stat().st_mtime_ns for path in tmp_path.glob("*/*/best.pth")}
    table = gfpp(*sweep("labels"))
    assert len(made) == 3 and all(path.stat().st_mtime_ns == time for path, time in made.items())
    assert [line.split()[1:4:2] for line in table.splitlines()[4:7]] == [
        ["centernet", "2"],
        ["centerfusion.a", "1"],
        ["centerfusion.b", "1"],
    ]
    assert "Frustum growth" in (tmp_path / "report.html").read_text()


def test_a_finished_run_is_stale_once_its_starting_weights_change(tiny, tmp_path):
    start = tmp_path / "start.pth"
    content = dict(options=dict(pretrained_2d=str(start)), grids=[dict(configs=["centernet"])])
    (run,) = plan(sweep := SweepFile(**content, data=tiny, work_dir=tmp_path))
    start.write_bytes(b"first")
    for cfg, stamp in _stages(run, sweep):
        write_text(Path(cfg.work_dir, ".finished"), stamp)
    assert is_finished(run, sweep)
    start.write_bytes(b"second")
    assert not is_finished(run, sweep)


def test_the_narrower_options_win(tmp_path):
    def options(*keys, value):
        return dict.fromkeys(keys, value)

    grid = dict(
        configs=["centernet"],
        options=options("b", "c", "d", value="grid"),
        variants=dict(one=options("c", "d", value="variant")),
    )
    content = dict(options=options("a", "b", "c", "d", value="file"), grids=[grid])
    (tmp_path / "s.yaml").write_text(yaml.safe_dump(content))
    (run,) = plan(read_sweep(tmp_path / "s.yaml"), dict(d="command"))
    assert [run.cfg[key] for key in "abcd"] == ["file", "grid", "variant", "command"]


def test_a_model_without_weights_or_a_head_is_only_tested(stereo, tmp_path, gfpp):
    (tmp_path / "s.yaml").write_text("grids: [configs: [stereo_classical]]")
    table = gfpp("sweep", tmp_path / "s.yaml", "--data", stereo, "--work-dir", tmp_path)
    assert "| stereo_classical | 1 " in table and not list(tmp_path.rglob("*.pth"))


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("grids: [configs: [small/water_segmenter]]", "finds no boxes"),
        (
            "grids: [configs: [small/centernet]]\nconditions: {a: {data_root: lost}}",
            "lost: no such",
        ),
        ("grids: [{configs: [centernet], variants: {../up: {}}}]", "variants"),
        (
            "grids: [configs: [centernet]]\nconditions: {a: {model.bbox_head.relative: false}}",
            "Make that a variant",
        ),
        (None, "thesis.yaml: No such file"),
    ],
)
def test_mistakes_are_found_before_anything_trains(tiny, tmp_path, refused, text, words):
    if text:
        (tmp_path / "thesis.yaml").write_text(text)
    run = "--data", tiny, "--work-dir", tmp_path / "runs"
    assert words in refused("sweep", tmp_path / "thesis.yaml", *run)
    assert not (tmp_path / "runs").exists()


def test_an_interval_over_seeds_holds_their_spread():
    seeds = [dict(ATE=np.full(500, value)) for value in (1.0, 2.0, 6.0)]
    draws = over_seeds(seeds, "ATE", 0)
    assert draws[0] == 3 and draws[1:].std() == pytest.approx(np.std([1, 2, 6]) / 3**0.5, rel=0.1)


def test_two_processes_train_and_test_as_one_does(tiny, tmp_path, gfpp):
    config, tools = tiny_config(tmp_path, "gfpp_dynamic"), Path(__file__).parents[2] / "tools"
    arguments = "--data", tiny, "--work-dir", tmp_path
    run = dict(
        check=True,
        timeout=200,
        env=dict(os.environ, PYTHON=sys.executable, PORT="29571"),
        stdout=subprocess.PIPE,
    )
    trained = subprocess.run([tools / "dist_train.sh", config, "2", *arguments], **run)
    assert trained.stdout.decode().splitlines() == [str(tmp_path / "best.pth")]
    launcher = (
        sys.executable,
        "-m",
        "torch.distributed.run",
        "--nproc-per-node=2",
        "--master-addr=127.0.0.1",
        "--master-port=29572",
    )
    test = config, tmp_path / "best.pth", *arguments
    # A thread of the process group that outlives the run aborts the exit, but only now and then.
    script = tmp_path / "watched.py"
    script.write_text(
        "import pathlib, runpy\n"
        "try:\n"
        f"    runpy.run_path({str(tools / 'test.py')!r}, run_name='__main__')\n"
        "finally:\n"
        "    threads = [p.read_text() for p in pathlib.Path('/proc/self/task').glob('*/comm')]\n"
        "    assert not any('gloo' in name for name in threads), threads\n"
    )
    two = json.loads(subprocess.run([*launcher, script, *test, "--launcher=pytorch"], **run).stdout)
    results = json.loads((tmp_path / "results.json").read_text())
    one = json.loads(gfpp("test", *test))
    assert {entry["image_id"] for entry in results} == set(range(5))
    assert len(results) == len(json.loads((tmp_path / "results.json").read_text()))
    for table in ("intervals", "BEV_by_distance", "by_width"):
        del one[table], two[table]
    one, two = ({k: v for k, v in values.items() if v is not None} for values in (one, two))
    assert two == pytest.approx(one, rel=1e-3)


def test_2d_pretraining_carries_over_to_a_fusion_model(tiny, tmp_path, gfpp):
    gfpp("convert", "coco", tiny.parent / "source", "--out", tmp_path / "flat", "--merge")
    gfpp(
        "train",
        tiny_config(tmp_path, "pretrain_2d"),
        "--data",
        tmp_path / "flat",
        "--work-dir",
        tmp_path / "2d",
    )
    source = read_checkpoint(tmp_path / "2d/best.pth")
    assert source["meta"]["progress"]["only_2d"]
    config = tiny_config(tmp_path, "cfpp", **{"optim_wrapper.optimizer.lr": 0.0})
    gfpp(
        "train",
        config,
        "--data",
        tiny,
        "--work-dir",
        tmp_path,
        "--pretrained-2d",
        tmp_path / "2d/best.pth",
        "--seed",
        1,
    )
    weights = read_checkpoint(tmp_path / "best.pth")["state_dict"]
    for part, carried in (
        ("backbone.net.conv_stem", True),
        ("neck.mix.0.conv", True),
        ("bbox_head.heatmap.rest.0", True),
        ("bbox_head.branches.box_size.first", True),
        ("bbox_head.branches.depth.first", False),
    ):
        assert (
            torch.equal(weights[f"{part}.weight"], source["state_dict"][f"{part}.weight"])
            == carried
        )


def test_a_model_that_has_seen_no_depth_gives_no_ranges(tiny, tmp_path, gfpp, refused):
    gfpp("convert", "coco", tiny.parent / "source", "--out", tmp_path / "flat")
    config = tiny_config(tmp_path, "centernet")
    gfpp("train", config, "--data", tmp_path / "flat", "--work-dir", tmp_path, "--epochs", 1)
    out = "--data", tiny, "--out", tmp_path / "targets.jsonl"
    assert "learnt no depth" in refused("predict", config, tmp_path / "best.pth", *out)
