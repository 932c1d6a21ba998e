"""What today's OpenMMLab releases lack. Nothing else patches them.

mmcv-lite has no compiled module `mmcv._ext`, and mmdet3d cannot be imported without it. Importing
our package adds a finder of last resort, which offers a stand-in with the operators that monocular
models call. A compiled mmcv is found first, and so is left alone.
"""

import importlib.util
import sys
import types
from collections.abc import Callable
from importlib.machinery import ModuleSpec
from typing import Any, NoReturn, cast


def _missing_operator(name: str) -> Callable[..., NoReturn]:
    if name.startswith("__"):
        raise AttributeError(name)

    def operator(*args: object, **kwargs: object) -> NoReturn:
        raise NotImplementedError(
            f"The operator {name} needs compiled mmcv, and mmcv-lite is installed. Replace it: "
            "pip uninstall mmcv-lite, then mim install 'mmcv==2.1.0'."
        )

    return operator


class _StandIn:
    def find_spec(self, name: str, path: object, target: object = None) -> ModuleSpec | None:
        return ModuleSpec(name, cast(Any, self)) if name == "mmcv._ext" else None

    def create_module(self, spec: ModuleSpec) -> None:
        """An ordinary module will do."""

    def exec_module(self, module: types.ModuleType) -> None:
        from gaussianfusion.compat import ops

        vars(module).update({name: getattr(ops, name) for name in ops.__all__})
        vars(module)["__getattr__"] = _missing_operator


def mend_inferencers() -> None:
    """mmdet3d 1.4.0 misspells their module, so nothing can be built from that registry."""
    from mmdet3d.registry import INFERENCERS

    INFERENCERS._locations = [name.replace(".api.", ".apis.") for name in INFERENCERS._locations]


def mend_operator_search() -> None:
    """mmengine and mmcv look for `mmcv._ext` with `pkgutil.find_loader`, which Python removed."""
    from mmcv.utils import ext_loader
    from mmengine.utils.dl_utils import misc

    for module in (ext_loader, misc):
        vars(module)["pkgutil"] = types.SimpleNamespace(find_loader=importlib.util.find_spec)


sys.meta_path.append(_StandIn())
