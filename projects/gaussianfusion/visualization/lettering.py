"""Text that can be read on any background."""

import itertools

import cv2
import numpy as np

FONT = cv2.FONT_HERSHEY_SIMPLEX
_BLACK = 0, 0, 0


def draw_outlined(
    canvas: np.ndarray, text: str, place: tuple[int, int], scale: float, colour: tuple[int, ...]
) -> None:
    """Write on a picture (H, W, 3). `place` is the text's bottom left corner, in pixels."""
    # A thicker pen would give a bold font, whose letters are wider and lie elsewhere.
    for right, down in itertools.product((-1, 1), repeat=2):
        cv2.putText(canvas, text, (place[0] + right, place[1] + down), FONT, scale, _BLACK)
    cv2.putText(canvas, text, place, FONT, scale, colour)
