"""What `--amp` sets up, with the CPU's float16 and loss scaling in place of a GPU's."""

import pytest
import torch
from mmdet3d.registry import RUNNERS
from mmengine.optim import AmpOptimWrapper, OptimWrapper
from mmengine.registry import OPTIM_WRAPPERS

from gaussianfusion.engine.config import read_config
from helpers import tiny_config


@OPTIM_WRAPPERS.register_module()
class HalfOnCpu(AmpOptimWrapper):
    def __init__(self, **kwargs):
        OptimWrapper.__init__(self, **kwargs)
        self.loss_scaler, self._scale_update_param = torch.amp.GradScaler("cpu", 2.0**8), None

    def optim_context(self, model):
        return torch.autocast("cpu", torch.float16)


@pytest.mark.parametrize("name", ["gfpp_bearing", "gfpp_dynamic"])
def test_training_has_the_losses_of_full_precision(tiny, tmp_path, name):
    losses, kinds = [], set()
    for wrapper in ("OptimWrapper", "HalfOnCpu"):
        options = {"optim_wrapper.type": wrapper, "train_cfg.max_epochs": 1, "val_dataloader": None}
        options.update(val_cfg=None, val_evaluator=None, data_root=str(tiny))
        cfg = read_config(tiny_config(tmp_path, name, **options), dict(work_dir=str(tmp_path)))
        runner = RUNNERS.build(cfg)
        runner.model.neck.register_forward_hook(lambda _, __, maps: kinds.add(maps[0].dtype))
        assert all(weight.isfinite().all() for weight in runner.train().parameters())
        assert min(state["step"] for state in runner.optim_wrapper.optimizer.state.values()) > 0
        losses.append(runner.message_hub.get_scalar("train/loss").data[0][0])
    assert kinds == {torch.float32, torch.float16}
    assert losses[1] == pytest.approx(losses[0], rel=0.02)


def test_what_needs_a_gpu_says_so(tiny, tmp_path, refused, monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    train = "train", tiny_config(tmp_path, "centernet"), "--data", tiny, "--work-dir", tmp_path
    assert "Leave out --amp" in refused(*train, "--amp")
    assert "dist_train.sh" in refused(*train, "--launcher", "slurm")
