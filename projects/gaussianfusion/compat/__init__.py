"""What today's OpenMMLab releases lack. Import this before mmdet3d; nothing else patches them.

mmcv-lite has no compiled module `mmcv._ext`, and mmdet3d cannot be imported without it. When it
is absent we register a stand-in, with the operators that monocular models call. A compiled mmcv
is left alone.
"""

import importlib.machinery
import importlib.util
import sys
import types
from collections.abc import Callable
from typing import NoReturn

from mmdet3d.registry import INFERENCERS

from gaussianfusion.compat import ops

_NAME = "mmcv._ext"


def _missing_operator(name: str) -> Callable[..., NoReturn]:
    if name.startswith("__"):
        raise AttributeError(name)

    def operator(*args: object, **kwargs: object) -> NoReturn:
        raise NotImplementedError(
            f"The operator {name} needs compiled mmcv, and mmcv-lite is installed. Replace it: "
            "pip uninstall mmcv-lite, then mim install 'mmcv==2.1.0'."
        )

    return operator


if importlib.util.find_spec(_NAME) is None:
    _stand_in = types.ModuleType(_NAME)
    _stand_in.__spec__ = importlib.machinery.ModuleSpec(_NAME, None)
    vars(_stand_in).update({name: getattr(ops, name) for name in ops.__all__})
    vars(_stand_in)["__getattr__"] = _missing_operator
    sys.modules[_NAME] = _stand_in

# mmdet3d 1.4.0 misspells this module, so nothing can be built from the registry.
INFERENCERS._locations = [name.replace(".api.", ".apis.") for name in INFERENCERS._locations]
