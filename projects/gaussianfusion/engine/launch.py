"""A config in, a finished run out."""

from pathlib import Path

from mmdet3d.registry import RUNNERS
from mmengine.config import Config
from mmengine.runner import Runner
from mmengine.utils import import_modules_from_strings

from gaussianfusion.engine.runner import BEST
from gaussianfusion.io.files import read_json


def _runner(cfg: Config) -> Runner:
    # Reading a config imports these, but this one may have been read by another process.
    import_modules_from_strings(**cfg.get("custom_imports", dict(imports=[])))
    return RUNNERS.build(cfg)


def train(cfg: Config) -> Path:
    """Train, and return the best checkpoint."""
    _runner(cfg).train()
    return Path(cfg.work_dir, BEST)


def test(cfg: Config, checkpoint: Path | None) -> dict:
    """Test on `cfg.test_split`, and return the content of metrics.json."""
    cfg.load_from, cfg.resume = checkpoint and str(checkpoint), False
    _runner(cfg).test()
    return read_json(Path(cfg.work_dir, "metrics.json"))
