"""Our Runner: it fits a config to the data, and owns checkpoints."""

import copy
import functools
import logging
import shutil
import warnings
from pathlib import Path
from typing import Any

import joblib
import numpy as np
import torch
from mmdet3d.registry import RUNNERS
from mmengine.config import Config
from mmengine.dataset import pseudo_collate
from mmengine.dist import barrier, is_main_process
from mmengine.logging import MMLogger
from mmengine.model import MMDistributedDataParallel, is_model_wrapper
from mmengine.runner import Runner
from torch import nn
from torch.utils.data import DataLoader

from gaussianfusion.datasets.infos import list_splits, read_infos
from gaussianfusion.datasets.schema import Metainfo
from gaussianfusion.datasets.splits import check_apart
from gaussianfusion.engine import resuming
from gaussianfusion.engine.building import build_detector, columns_read, needs_training
from gaussianfusion.engine.fitting import fit_to_data, image_cache, read_metainfo
from gaussianfusion.engine.resuming import BEST, LAST
from gaussianfusion.engine.run_state import RunStateHook
from gaussianfusion.engine.trained import adopt_model
from gaussianfusion.errors import UserError
from gaussianfusion.files import write_text
from gaussianfusion.models import checkpoints
from gaussianfusion.models.fusion_detector import FusionDetector

_PRIOR_FRAMES = 64


@RUNNERS.register_module()
class MaritimeRunner(Runner):
    """mmengine's Runner with the data's metainfo, safe checkpoints and exact resuming.

    `progress` is the state of the run that hooks keep, and that checkpoints carry.
    """

    _resume: bool
    _load_from: str | None
    _given: Config  # as the user gave it, so that it can be run again on other data

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        self.progress: dict[str, Any] = dict(pretrained=[], best_score=None, stale=0)
        super().__init__(*args, **kwargs)
        self.register_hook(RunStateHook())

    @classmethod
    def from_cfg(cls, cfg: Config) -> MaritimeRunner:
        if cfg.optim_wrapper.get("type") == "AmpOptimWrapper" and not torch.cuda.is_available():
            raise UserError("Mixed precision needs a GPU, and none was found. Leave out --amp.")
        given = copy.deepcopy(cfg)
        if cfg.get("resume") and cfg.get("load_from") is None:
            last = resuming.latest_checkpoint(cfg.work_dir)
            given.resume, given.load_from = last is not None, last and str(last)
        runner = super().from_cfg(fit_to_data(given))
        if given.get("resume"):
            given.resume, given.load_from = False, None
        runner._given = given
        return runner

    def dump_config(self) -> None:
        """mmengine would save it now, and a test would replace the one that trained the model."""

    @functools.cached_property
    def metainfo(self) -> Metainfo:
        """The data's. It stays out of the config, which is saved as code, with names unescaped."""
        return read_metainfo(self.cfg)

    @property
    def detector(self) -> Any:
        return self.model.module if is_model_wrapper(self.model) else self.model

    def build_model(self, model: Any) -> nn.Module:
        return build_detector(model, self.metainfo, self.cfg.get("model_source"))

    def build_logger(self, *args: Any, **kwargs: Any) -> MMLogger:
        logger = super().build_logger(*args, **kwargs)
        # The environment, the config, the hooks and each parameter's rate fill many screens
        # before any work begins. The log file has them.
        self._console_level = logger.handlers[0].level
        logger.handlers[0].setLevel(logging.ERROR)
        return logger

    def call_hook(self, fn_name: str, **kwargs: Any) -> None:
        if fn_name == "before_run":
            self.logger.handlers[0].setLevel(self._console_level)
        super().call_hook(fn_name, **kwargs)

    def setup_env(self, env_cfg: dict) -> None:
        # mmengine's launchers assume a GPU.
        if self.distributed and not torch.cuda.is_available():
            if self.launcher != "pytorch":
                raise UserError(f"--launcher {self.launcher} needs GPUs. Use tools/dist_train.sh.")
            torch.distributed.init_process_group("gloo")
        with warnings.catch_warnings():
            # mmengine takes Python's default start method for a choice that the user made.
            warnings.filterwarnings("ignore", "Multi-processing start method")
            super().setup_env(env_cfg)

    def wrap_model(self, model_wrapper_cfg: dict | None, model: nn.Module) -> nn.Module:
        if not needs_training(self.cfg.model):
            return model
        if self.distributed and not torch.cuda.is_available():
            return MMDistributedDataParallel(
                module=model, broadcast_buffers=False, find_unused_parameters=True
            )
        return super().wrap_model(model_wrapper_cfg, model)

    @staticmethod
    def build_dataloader(dataloader: Any, *args: Any, **kwargs: Any) -> DataLoader:
        if isinstance(dataloader, dict):
            workers = min(dataloader.get("num_workers", 0), joblib.cpu_count() - 1)
            dataloader = dict(dataloader, num_workers=workers)
        loader = Runner.build_dataloader(dataloader, *args, **kwargs)
        # mmengine seeds workers alike in every epoch. torch's own seeding follows the epoch's.
        loader.worker_init_fn = None
        return loader

    def build_param_scheduler(self, scheduler: Any) -> Any:
        """As mmengine's, but `span=(begin, end)` places a scheduler in fractions of the run."""
        if isinstance(scheduler, dict) and "span" in scheduler:
            scheduler = [scheduler]
        if isinstance(scheduler, list):
            scheduler = copy.copy(scheduler)
            for index, item in enumerate(scheduler):
                if isinstance(item, dict) and "span" in item:
                    item = dict(item)
                    begin, end = (int(part * self.max_iters) for part in item.pop("span"))
                    scheduler[index] = dict(
                        item, by_epoch=False, begin=begin, end=max(end, begin + 2)
                    )
        return super().build_param_scheduler(scheduler)

    def train(self) -> nn.Module:
        if not needs_training(self.cfg.model):
            raise UserError("This model has no weights to train. Run `gfpp test` or `predict`.")
        root = Path(self.cfg.data_root)
        names = {"train", "val", "test"}.intersection(list_splits(root))
        check_apart(root, {name: read_infos(root, name)["data_list"] for name in names})
        if self._resume:  # Fine-tuning, on the other hand, learns the config's settings.
            self._use_trained_model()
        try:
            return super().train()
        finally:
            self.call_hook("close_bars")
            shutil.rmtree(image_cache(self.work_dir), ignore_errors=True)

    def test(self) -> dict:
        if self._load_from is None and needs_training(self.cfg.model):
            raise UserError("This model needs its checkpoint. Name the best.pth of its run.")
        self._use_trained_model()
        try:
            return super().test()
        finally:
            self.call_hook("close_bars")

    def val(self) -> dict:
        self._use_trained_model()
        return super().val()

    def _use_trained_model(self) -> None:
        if self._load_from is None or self._has_loaded:
            return
        path = Path(self._load_from)
        meta = checkpoints.read_checkpoint(path).get("meta")
        if meta and adopt_model(self.cfg, meta, path):
            model = self.build_model(copy.deepcopy(self.cfg.model))
            self.model = self.wrap_model(self.cfg.get("model_wrapper_cfg"), model)

    def _init_model_weights(self) -> None:
        detector = self.detector
        if self._load_from is not None:
            return
        source = self.cfg.get("pretrained_2d")
        if not isinstance(detector, FusionDetector):
            if source:
                raise UserError("Only our own heads start from 2D pretraining. Leave it out.")
            super()._init_model_weights()
            return
        dataset = self.train_dataloader.dataset
        chosen = np.unique(np.linspace(0, len(dataset) - 1, _PRIOR_FRAMES).astype(int))
        batch = pseudo_collate([dataset[int(index)] for index in chosen])
        detector.set_priors(batch)
        self.progress["only_2d"] = True  # until a step has a loss on depth
        if source:
            detector.backbone.pretrained = False
        super()._init_model_weights()
        if source:
            heads = [f"bbox_head.{name}" for name in detector.bbox_head.BRANCHES_2D]
            checkpoints.load_2d_parts(detector, ["backbone", "neck", *heads], Path(source))
            self.progress["pretrained"] = ["backbone", "neck"]
        elif getattr(detector.backbone, "pretrained", False):
            self.progress["pretrained"] = ["backbone"]

    def resumes_in_place(self) -> bool:
        source = Path(self._load_from or "").resolve()
        return self._resume and source.parent == Path(self.work_dir).resolve()

    def _set_aside(self, path: Path) -> None:
        moved = path.rename(Path(self.log_dir, f"earlier_{path.name}"))
        self.logger.warning(f"An earlier run's {path.name} is now {moved}")

    def claim_work_dir(self) -> None:
        """Move what this run would replace into its log folder, and save its config."""
        if is_main_process():
            # In this order, so that a kill between them leaves nothing to resume without its best.
            for path in (Path(self.work_dir, name) for name in (LAST, BEST)):
                for scrap in path.parent.glob(f".*.{path.name}"):
                    scrap.unlink()
                if path.exists() and not self.resumes_in_place():
                    self._set_aside(path)
            source, text = Path(self._given.filename or "config"), self._given.pretty_text
            path = Path(self.work_dir, source.with_suffix(".py").name)
            if path.resolve() == source.resolve():
                path = path.with_stem(f"{path.stem}_as_run")
            if path.exists() and path.read_bytes() != text.encode():
                self._set_aside(path)
            write_text(path, text)
        barrier()

    def load_checkpoint(self, filename: str, *args: Any, **kwargs: Any) -> dict:
        path = Path(filename)
        content = checkpoints.read_checkpoint(path)
        if "meta" in content:
            trained, given = content["meta"]["dataset_meta"], self.metainfo
            checkpoints.check_data(trained, given, path, columns_read(self.detector))
        self.call_hook("after_load_checkpoint", checkpoint=content)
        checkpoints.load_weights(self.detector, content["state_dict"], path)
        self.progress["pretrained"] = ["backbone", "neck"]
        self.progress["only_2d"] = content.get("meta", {}).get("progress", {}).get("only_2d", False)
        self._has_loaded = True
        return content

    def resume(self, filename: str, *args: Any, **kwargs: Any) -> None:
        content = self.load_checkpoint(filename)
        if "optimizer" not in content:
            raise UserError(f"{filename}: holds only weights. Resume from {LAST}.")
        meta = content["meta"]
        self.progress = meta["progress"]
        if not self.resumes_in_place():  # The weights that had that score are not here.
            self.progress.update(best_score=None, stale=0)
        self._seed = self.train_dataloader.sampler.seed = meta["seed"]
        resuming.restore(self, content)
        self.logger.info(f"Resumed from {filename} after {self.iter} of {self.max_iters} steps")

    def save_checkpoint(
        self,
        out_dir: str,
        filename: str,
        *args: Any,
        save_optimizer: bool = True,
        meta: dict | None = None,
        **kwargs: Any,
    ) -> None:
        if not is_main_process():
            return
        steps = meta["iter"] if meta and "iter" in meta else self.iter
        own = dict(
            epoch=steps // len(self.train_dataloader),
            iter=steps,
            max_epochs=self.max_epochs,
            seed=self.seed,
            dataset_meta=self.metainfo,
            model=self.cfg.model,
            input_width=self.cfg.input_width,
            input_focal=self.cfg.input_focal,
            progress=self.progress,
        )
        content = dict(meta={**(meta or {}), **own}, state_dict=self.detector.state_dict())
        if save_optimizer:
            content.update(resuming.training_state(self))
        self.call_hook("before_save_checkpoint", checkpoint=content)
        checkpoints.write_checkpoint(Path(out_dir, filename), content)
