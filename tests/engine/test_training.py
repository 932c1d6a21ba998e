import json
import shutil
import zipfile
from pathlib import Path

import pytest
import torch
from mmengine.hooks import Hook
from mmengine.logging import MessageHub

from gaussianfusion.datasets.infos import read_infos, write_infos
from gaussianfusion.engine.config import read_config
from gaussianfusion.engine.fitting import fit_to_data
from gaussianfusion.engine.hooks import StagedLossHook
from gaussianfusion.errors import UserError
from gaussianfusion.models.checkpoints import read_checkpoint
from helpers import Bomb, build_runner, tiny_config


class Interrupt(Hook):
    def before_train_iter(self, runner, batch_idx, data_batch=None):
        if (runner.epoch, batch_idx) == (2, 1):
            raise KeyboardInterrupt


@pytest.mark.parametrize("workers", [0, 1])
def test_a_resumed_run_ends_as_an_unbroken_one(tiny, tmp_path, gfpp, workers):
    config = tiny_config(tmp_path, "gfpp_dynamic", **{"train_dataloader.num_workers": workers})
    gfpp("train", config, "--data", tiny, "--work-dir", tmp_path / "whole")
    runner = build_runner(config, tiny, tmp_path / "broken")
    runner.register_hook(Interrupt())
    with pytest.raises(KeyboardInterrupt):
        runner.train()
    assert read_checkpoint(tmp_path / "broken/last.pth")["meta"]["epoch"] == 2
    gfpp(
        "train", config, "--data", tiny, "--work-dir", tmp_path / "broken", "--resume", "--seed", 5
    )
    whole, broken = (read_checkpoint(tmp_path / name / "last.pth") for name in ("whole", "broken"))
    torch.testing.assert_close(whole["state_dict"], broken["state_dict"], atol=0, rtol=0)
    assert whole["meta"]["progress"]["best_score"] == broken["meta"]["progress"]["best_score"]
    assert whole["optimizer"]["param_groups"] == broken["optimizer"]["param_groups"]


def test_stages_scale_to_the_run():
    hook = StagedLossHook(read_config("centernet").custom_hooks[0].stages)
    assert [hook.stage_index(epoch, 40) for epoch in range(40)] == [0] * 5 + [1] * 15 + [2] * 20
    assert [hook.stage_index(epoch, 8) for epoch in range(8)] == [0, 1, 1, 1, 2, 2, 2, 2]
    assert hook.stage_index(0, 1) == 2


class Watch(Hook):
    def __init__(self):
        self.states = []

    def before_train(self, runner):
        self.after_train_epoch(runner)

    def after_train_epoch(self, runner):
        self.states.append({k: v.clone() for k, v in runner.model.state_dict().items()})

    def changed(self, epoch):
        before, after = self.states[epoch : epoch + 2]
        return {name.split(".")[0] for name in before if not before[name].equal(after[name])}


@pytest.mark.parametrize("pretrained", [True, False])
def test_only_pretrained_parts_freeze_and_statistics_with_them(trained, tiny, tmp_path, pretrained):
    config, run = trained
    options = {
        "train_cfg.max_epochs": 4,
        "custom_hooks.0.stages.0.until": 0.25,
        "load_from": str(run / "best.pth") if pretrained else None,
    }
    runner, watch = build_runner(config, tiny, tmp_path, **options), Watch()
    runner.register_hook(watch)
    runner.train()
    everything = {"backbone", "neck", "bbox_head", "early_fusion"}
    assert watch.changed(0) == (everything - {"backbone", "neck"} if pretrained else everything)
    assert watch.changed(1) == everything


def test_early_stopping_waits_for_the_last_stage_and_the_best_is_kept(trained, tiny, tmp_path):
    options = {"train_cfg.max_epochs": 8, "custom_hooks.0.patience": 2}
    runner = build_runner(trained[0], tiny, tmp_path, **options)
    scores = iter([0.1, 0.5, 0.4, 0.3, 0.2, 0.2, 0.9, 0.9])
    runner.val_loop.evaluator.evaluate = lambda size: dict(NDS=next(scores))
    runner.train()
    epochs = [
        read_checkpoint(tmp_path / name)["meta"]["epoch"] for name in ("best.pth", "last.pth")
    ]
    assert epochs == [2, 6]


def test_a_second_run_keeps_the_first_one_s_checkpoints(trained, tiny, tmp_path, gfpp):
    shutil.copy(trained[1] / "best.pth", tmp_path)
    gfpp("train", trained[0], "--data", tiny, "--work-dir", tmp_path, "--epochs", 1)
    (kept,) = tmp_path.glob("*/earlier_best.pth")
    assert kept.read_bytes() == (trained[1] / "best.pth").read_bytes()


def test_a_resumed_run_keeps_its_length_and_another_folder_s_files(trained, tiny, tmp_path, gfpp):
    config, run = trained
    work = "--data", tiny, "--work-dir", tmp_path
    own = Path(shutil.copy(config, tmp_path))
    gfpp("train", own, *work, "--epochs", 1)
    gfpp("train", own, *work, "--resume")
    assert read_checkpoint(tmp_path / "last.pth")["meta"]["epoch"] == 1
    assert own.read_bytes() == config.read_bytes()

    before = (tmp_path / "best.pth").read_bytes()
    gfpp("train", config, *work, "--resume", run / "last.pth")
    assert [path.read_bytes() for path in tmp_path.glob("*/earlier_best.pth")] == [before]
    assert read_checkpoint(tmp_path / "best.pth")["meta"]["epoch"] > 1
    assert [p.read_bytes() for p in tmp_path.glob(f"*/earlier_{own.name}")] == [config.read_bytes()]


def test_a_config_s_missing_module_is_named(tiny, tmp_path, refused):
    (tmp_path / "mine.py").write_text("custom_imports = dict(imports=['not_on_the_path'])")
    message = refused("train", tmp_path / "mine.py", "--data", tiny)
    assert "not_on_the_path" in message and "PYTHONPATH" in message


def test_a_nan_loss_stops_the_run(trained, tiny, tmp_path, refused):
    options = "--cfg-options", "optim_wrapper.optimizer.lr=1e30"
    assert "NaN" in refused("train", trained[0], "--data", tiny, "--work-dir", tmp_path, *options)


def test_checkpoints_are_data(trained, tiny, tmp_path, refused):
    config, run = trained
    torch.load(run / "last.pth", weights_only=True)
    torch.save(dict(state_dict={}, meta=Bomb(tmp_path / "ran")), tmp_path / "bomb.pth")
    (tmp_path / "cut.pth").write_bytes((run / "best.pth").read_bytes()[:9999])
    (tmp_path / "empty.pth").touch()
    torch.save(Bomb(tmp_path / "ran"), tmp_path / "old.pth", _use_new_zipfile_serialization=False)
    torch.save({}, tmp_path / "script.pth")
    with zipfile.ZipFile(tmp_path / "script.pth", "a") as archive:
        archive.writestr("script/constants.pkl", b"")  # by which torch knows a TorchScript program
    with pytest.raises(UserError, match="could run code"):
        read_checkpoint(tmp_path / "script.pth")
    for name in ("bomb.pth", "old.pth", "cut.pth", "empty.pth", "absent.pth"):
        assert name in refused(
            "test", config, tmp_path / name, "--data", tiny, "--work-dir", tmp_path
        )
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize("zipped", [True, False])
def test_a_stock_checkpoint_gives_only_its_weights(tmp_path, zipped):
    hub = MessageHub("stock")
    hub.update_scalar("loss", 1.5)
    content = dict(
        state_dict=dict(a=torch.ones(2)), meta=dict(config="1/0"), message_hub=hub.state_dict()
    )
    torch.save(content, tmp_path / "stock.pth", _use_new_zipfile_serialization=zipped)
    torch.testing.assert_close(
        read_checkpoint(tmp_path / "stock.pth"), dict(state_dict=content["state_dict"])
    )


def test_settings_that_the_weights_do_not_depend_on_may_change(trained, tiny, tmp_path, gfpp):
    (config, run), work = trained, ("--data", tiny, "--work-dir", tmp_path, "--cfg-options")
    gfpp("test", config, run / "best.pth", *work, "model.bbox_head.max_peaks=1")
    found = [item["image_id"] for item in json.loads((tmp_path / "results.json").read_text())]
    assert len(found) == len(set(found)) > 0
    tuning = f"load_from={run / 'best.pth'}", "model.early_fusion.bar_width=9"
    gfpp("train", config, "--epochs", 1, *work, *tuning)
    assert torch.load(tmp_path / "best.pth")["meta"]["model"]["early_fusion"]["bar_width"] == 9


def test_a_checkpoint_of_another_model_or_other_classes(trained, tiny, tmp_path, refused):
    config, run = trained
    arguments = run / "best.pth", "--work-dir", tmp_path, "--data"
    assert "another model" in refused("test", "small/fcos3d", *arguments, tiny)
    # These weights would fit, and give plausible boxes.
    for option in ("bbox_head.associator.frustum.k=0.5", "early_fusion.bar_width=9"):
        other = "--cfg-options", f"model.{option}"
        assert option.split(".")[-1] in refused("test", config, *arguments, tiny, *other)
    torch.save(torch.load(run / "best.pth")["state_dict"], tmp_path / "bare.pth")
    narrow = *arguments[1:], tiny, "--cfg-options", "model.bbox_head.hidden=8"
    assert "another shape" in refused("test", config, tmp_path / "bare.pth", *narrow)
    infos = read_infos(tiny, "val")
    write_infos(
        tmp_path, dict(infos["metainfo"], categories=dict(buoy=0)), dict(val=infos["data_list"])
    )
    assert "['boat'], but the data has ['buoy']" in refused("test", config, *arguments, tmp_path)


def test_the_full_size_model_trains_and_tests(tiny, tmp_path):
    options = {"model.backbone.pretrained": False, "train_cfg.max_epochs": 1}
    options["input_width"] = 128
    runner = build_runner("gfpp_dynamic", tiny, tmp_path, **options)
    offsets = runner.train().neck.ida_up.nodes[0].conv.conv_offset.weight
    assert 0 < offsets.abs().max() < 0.01 and (tmp_path / "best.pth").exists()


def test_the_saved_config_survives_a_test_and_takes_new_options(
    trained, tiny, tmp_path, gfpp, refused
):
    (config, run), work = trained, ("--data", tiny, "--work-dir", tmp_path)
    saved = Path(shutil.copy(run / config.name, tmp_path))
    gfpp("train", saved, *work, "--epochs", 1, "--cfg-options", "input_width=64")
    before, other = saved.read_text(), ("--cfg-options", "model.bbox_head.hidden=8")
    assert "hidden=96" in refused("test", saved, tmp_path / "best.pth", *work, *other)
    assert saved.read_text() == before
    for options, width in ((dict(input_width=96), 96), (dict(input_width=96, resume=True), 64)):
        dataset = build_runner(saved, tiny, tmp_path, **options).train_dataloader.dataset
        assert dataset.pipeline.transforms[0].width == width


def test_faults_and_black_in_are_set_by_name_or_by_place(tiny):
    def steps(phase, **options):
        cfg = fit_to_data(read_config("small/gfpp_bearing", dict(options, data_root=str(tiny))))
        return {step.type: step for step in cfg[f"{phase}_dataloader"].dataset.pipeline}

    named = {"test_faults.outage": 1, "train_faults.clutter": 7, "black_in": 0.2}
    assert steps("test", **named)["RadarFaults"].outage == 1
    assert "outage" not in steps("val", **named)["RadarFaults"]
    trained = steps("train", **named)
    assert (trained["RadarFaults"].clutter, trained["BlackIn"].prob) == (7, 0.2)
    placed = steps("train", **{"train_dataloader.dataset.pipeline.5.prob": 0.3})
    assert (placed["RadarFaults"].clutter, placed["BlackIn"].prob) == (60, 0.3)
