"""Hooks for `MaritimeRunner`. Each derives its state from the epoch or from `runner.progress`."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from mmdet3d.registry import HOOKS
from mmengine.hooks import Hook
from mmengine.runner import set_random_seed

from gaussianfusion.engine.runner import BEST, LAST, MaritimeRunner
from gaussianfusion.errors import UserError


@HOOKS.register_module()
class EarlyStopHook(Hook):
    """Stops after `patience` validations without a better score, counted across a resume."""

    # After `KeepBestHook`, whose count of stale validations it reads.
    priority = "LOWEST"

    def __init__(self, patience: int | None = 15) -> None:
        self.patience = patience

    def before_train(self, runner: MaritimeRunner) -> None:
        self._stop_if_stale(runner)

    def after_val_epoch(self, runner: MaritimeRunner, metrics: dict | None = None) -> None:
        self._stop_if_stale(runner)

    def _stop_if_stale(self, runner: MaritimeRunner) -> None:
        if self.patience is not None and runner.progress["stale"] >= self.patience:
            runner.logger.info(f"Stopping early: no better score in {self.patience} validations")
            runner.train_loop.stop_training = True


@HOOKS.register_module()
class StagedLossHook(EarlyStopHook):
    """Shifts the weight of the losses from 2D to 3D, and stops early in the last stage.

    Args:
        stages: Each has `until`, the fraction of the run at which it ends; `weights`, by a
            loss's name or "default"; and optionally `freeze`, which holds the pretrained parts.
        patience: Stop after this many validations of the last stage without a better score.
    """

    def __init__(self, stages: Sequence[dict], patience: int | None = 15) -> None:
        super().__init__(patience)
        self.stages = stages

    def stage_index(self, epoch: int, max_epochs: int) -> int:
        """The stage that holds the middle of an epoch, counted from 0."""
        ended = sum(stage["until"] < (epoch + 0.5) / max_epochs for stage in self.stages)
        return len(self.stages) - 1 if epoch == max_epochs - 1 else min(ended, len(self.stages) - 1)

    def before_train_epoch(self, runner: MaritimeRunner) -> None:
        index = self.stage_index(runner.epoch, runner.max_epochs)
        stage = self.stages[index]
        frozen = runner.progress["pretrained"] if stage.get("freeze") else []
        runner.detector.set_stage(stage["weights"], frozen)
        runner.message_hub.update_scalar("train/stage", index + 1)

    def after_val_epoch(self, runner: MaritimeRunner, metrics: dict | None = None) -> None:
        if self.stage_index(runner.epoch - 1, runner.max_epochs) < len(self.stages) - 1:
            runner.progress["stale"] = 0
        self._stop_if_stale(runner)


@HOOKS.register_module()
class KeepBestHook(Hook):
    """Keeps best.pth, by a validation metric, and last.pth, from which a run resumes.

    Without a validation split best.pth has the final weights.
    """

    priority = "VERY_LOW"

    def __init__(self, metric: str = "NDS", greater_is_better: bool = True) -> None:
        self.metric, self.sign = metric, 1 if greater_is_better else -1

    def before_train(self, runner: MaritimeRunner) -> None:
        runner.claim_work_dir()

    def before_train_epoch(self, runner: MaritimeRunner) -> None:
        # Saved here, the previous epoch's validation is in the checkpoint too.
        if runner.epoch:
            runner.save_checkpoint(runner.work_dir, LAST)
        # An epoch then draws the same numbers whether or not the run was resumed before it.
        entropy = np.random.SeedSequence([runner.seed, runner.epoch, runner.rank])
        set_random_seed(int(entropy.generate_state(1)[0]))

    def after_train_iter(
        self, runner: MaritimeRunner, batch_idx: int, data_batch: Any = None, outputs: Any = None
    ) -> None:
        if runner.progress.get("only_2d") and outputs["loss_depth"]:
            runner.progress["only_2d"] = False
        if not math.isfinite(outputs["loss"].item()):
            raise UserError(
                f"{runner.work_dir}: the loss became NaN in epoch {runner.epoch + 1}; earlier "
                "checkpoints are kept. Run `gfpp check` on the data, or lower the learning rate."
            )

    def after_val_epoch(self, runner: MaritimeRunner, metrics: Any = None) -> None:
        progress, score = runner.progress, metrics[self.metric]
        best = progress["best_score"]
        if best is None or math.isnan(best) or self.sign * score > self.sign * best:
            progress.update(best_score=score, stale=0, score_threshold=metrics.get("F1_threshold"))
            runner.save_checkpoint(runner.work_dir, BEST, save_optimizer=False)
        else:
            progress["stale"] += 1

    def after_train(self, runner: MaritimeRunner) -> None:
        if runner.progress["best_score"] is None:
            runner.save_checkpoint(runner.work_dir, BEST, save_optimizer=False)
        runner.save_checkpoint(runner.work_dir, LAST)
