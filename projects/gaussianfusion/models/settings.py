"""Which settings of a model belong with its weights."""

import inspect
import re
from pathlib import Path

from mmdet3d.registry import MODELS, TASK_UTILS

from gaussianfusion.errors import UserError

# These only steer training, name a file, or choose among the detections. Any other may change what
# the weights mean without changing their shapes.
_FREE = re.compile(
    "pretrained|init_cfg|checkpoint|segmenter|frozen.*|norm_eval|save_memory|with_cp|dropout|loss.*"
    "|.*_noise|train_.*|per_object|center_sampl.*|test_cfg|max_peaks|min_score|threshold"
)


def _with_defaults(config: dict) -> dict:
    name = config.get("type")
    kind = (MODELS.get(name) or TASK_UTILS.get(name)) if isinstance(name, str) else None
    defaults = {
        key: parameter.default
        for base in reversed(getattr(kind, "__mro__", ()))
        for key, parameter in inspect.signature(base.__init__).parameters.items()
        if parameter.default is not parameter.empty
    }
    return {**defaults, **config}


def _untupled(value: object) -> object:
    return list(map(_untupled, value)) if isinstance(value, list | tuple) else value


def difference(trained: dict, given: dict) -> str | None:
    """Words for the first setting by which `given` is another model than `trained`."""
    trained, given = _with_defaults(trained), _with_defaults(given)
    for key in dict.fromkeys(["type", *trained, *given]):
        before, now = trained.get(key, "unset"), given.get(key, "unset")
        if _FREE.fullmatch(key):
            continue
        if isinstance(before, dict) and isinstance(now, dict):
            if found := difference(before, now):
                return found
        elif _untupled(before) != _untupled(now):
            return f"trained with {key}={before} where the config has {key}={now}"
    return None


def check_settings(trained: dict, given: dict, path: Path) -> None:
    """Refuse a model's config under which these weights would give plausible, wrong boxes."""
    if found := difference(trained, given):
        raise UserError(
            f"{path}: a checkpoint of another model, {found}. Use the config that is saved "
            "beside it."
        )
