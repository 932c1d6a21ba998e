"""Choosing the torch device."""

from typing import Any

from gaussianfusion.errors import UserError


def find_device(name: str | None) -> Any:
    """The torch device of this name; by default a GPU, if there is one."""
    import torch

    try:
        return torch.empty(
            0, device=name or ("cuda" if torch.cuda.is_available() else "cpu")
        ).device
    except RuntimeError, AssertionError:
        count = torch.cuda.device_count()
        choices = ", ".join(["cpu", *(f"cuda:{index}" for index in range(count))])
        raise UserError(f"No device {name!r} can be used here. Choose among: {choices}.") from None
