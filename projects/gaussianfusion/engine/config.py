"""Finding and reading configs."""

from importlib.resources import files
from pathlib import Path

from mmengine.config import Config

from gaussianfusion.errors import UserError

PACKAGED = Path(str(files("gaussianfusion.configs") / "centernet.py")).parent


def find_config(name: str | Path) -> Path:
    """A path, or the name of a packaged config such as `small/gfpp_dynamic`."""
    packaged = (PACKAGED / Path(name).as_posix().removeprefix("configs/")).with_suffix(".py")
    for path in (Path(name), packaged):
        if path.is_file():
            return path
    names = [p.relative_to(PACKAGED).with_suffix("").as_posix() for p in PACKAGED.rglob("*.py")]
    known = ", ".join(sorted(name for name in names if "_base_" not in name and "__" not in name))
    raise UserError(f"{name}: no such config. Give a path, or one of: {known}.")


def read_config(name: str | Path, options: dict | None = None) -> Config:
    """Read a config and apply `options`, whose keys may have dots. A config is code, and runs."""
    path = find_config(name)
    try:
        cfg = Config.fromfile(str(path))
        cfg.merge_from_dict(options or {})
    except (OSError, SyntaxError, NameError, TypeError, KeyError) as error:
        raise UserError(f"{path}: not a usable config ({error}). Correct it.") from None
    except ImportError as error:
        raise UserError(
            f"{path}: {error.__context__ or error}. Install that module, or put its folder on "
            "PYTHONPATH."
        ) from None
    if "model" not in cfg:
        raise UserError(f"{path}: the config has no model. Start from a packaged one.")
    small = "small_" if path.resolve().parent.name == "small" else ""
    cfg.setdefault("work_dir", f"work_dirs/{small}{path.stem}")
    return cfg


def honour_width(cfg: Config, options: dict) -> None:
    """A test takes its checkpoint's width, unless its own `options` name `input_width`."""
    cfg.test_width = options.get("input_width", cfg.test_width)
