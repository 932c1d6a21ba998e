"""A config in, a finished run out."""

from pathlib import Path

from mmdet3d.registry import RUNNERS
from mmengine.config import Config

from gaussianfusion.engine.runner import BEST
from gaussianfusion.io.files import read_json


def train(cfg: Config) -> Path:
    """Train, and return the best checkpoint."""
    RUNNERS.build(cfg).train()
    return Path(cfg.work_dir, BEST)


def test(cfg: Config, checkpoint: Path) -> dict:
    """Test on `cfg.test_split`, and return the content of metrics.json."""
    cfg.load_from, cfg.resume = str(checkpoint), False
    RUNNERS.build(cfg).test()
    return read_json(Path(cfg.work_dir, "metrics.json"))
