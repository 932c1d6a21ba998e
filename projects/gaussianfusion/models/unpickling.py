"""`torch.load` for tensors and plain data, which runs no code from the file.

torch's own `weights_only` refuses the log history that mmengine's checkpoints hold. Allowing
that would allow `getattr`, which runs code.
"""

import collections
import pickle
import tarfile
import types
from pathlib import Path
from typing import Any, BinaryIO

import torch

_BUILDERS: dict[str, Any] = {
    "collections.OrderedDict": collections.OrderedDict,
    "torch._utils._rebuild_tensor_v2": torch._utils._rebuild_tensor_v2,
    "torch._utils._rebuild_parameter": lambda tensor, *rest: tensor,
}
# What a stock checkpoint holds beside its weights. None of it is built.
_PASSED_OVER = {
    "__builtin__.getattr",
    "builtins.getattr",
    "_codecs.encode",
    "collections.Counter",
    "mmengine.logging.history_buffer.HistoryBuffer",
    "numpy.dtype",
    "numpy.ndarray",
    *(
        f"numpy.{core}.multiarray.{n}"
        for core in ("core", "_core")
        for n in ("_reconstruct", "scalar")
    ),
}


class _Inert:
    def __init__(self, *args: object) -> None:
        pass

    def __setstate__(self, state: object) -> None:
        pass


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        # A pickle can set attributes on what it is given, so it gets something new each time.
        if builder := _BUILDERS.get(f"{module}.{name}"):
            return lambda *args: builder(*args)
        if f"{module}.{name}" in _PASSED_OVER:
            return type(name, (_Inert,), {})
        raise pickle.UnpicklingError(f"it refers to {module}.{name}")


def _load(file: BinaryIO, **options: Any) -> Any:
    return _Unpickler(file, **options).load()


def load_tensors(path: Path) -> Any:
    """Raises `pickle.UnpicklingError` for a file that holds anything else."""
    # torch would hand these two kinds to other readers.
    with path.open("rb") as file:
        zipped = file.read(2) == b"PK"
    if zipped:  # Read as torch reads it, since zip readers differ on a crafted archive.
        with path.open("rb") as file:
            foreign = "constants.pkl" in torch._C.PyTorchFileReader(file).get_all_records()
    else:
        foreign = tarfile.is_tarfile(path)
    if foreign:
        raise pickle.UnpicklingError("it is a TorchScript program or a tar archive")
    module = types.SimpleNamespace(__name__=__name__, Unpickler=_Unpickler, load=_load)
    return torch.load(path, "cpu", module, weights_only=False)
