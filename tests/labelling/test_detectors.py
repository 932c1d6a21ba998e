"""A YOLO file of the user's own. The graphs here find the bounds of whatever is red."""

import json
import subprocess
import sys

import numpy as np
import onnx
import pytest
from onnx.parser import parse_model

from gaussianfusion.errors import UserError
from gaussianfusion.labelling import box_detectors
from gaussianfusion.labelling.box_detectors import StoringDetector, open_detector

RED_BOUNDS = """
<ir_version: 8, opset_import: ["": 13]>
yolo (float[1, 3, 96, 128] images) => (float[1, A, B] output0) {
    zero = Constant <value = int64 {0}> ()
    half = Constant <value = float {0.6}> ()
    picture = Gather(images, zero)
    red = Gather(picture, zero)
    lit = Greater(red, half)
    indices = NonZero(lit)
    places = Cast <to = 1> (indices)
    low = ReduceMin <axes = [1], keepdims = 0> (places)
    high = ReduceMax <axes = [1], keepdims = 0> (places)
    bounds = Concat <axis = 0> (low, high)
    spread = MatMul(weights, bounds)
    output0 = Add(spread, offsets)
}"""
# From the least row and column and the greatest, which are a pixel short of the far edges.
CORNERS = np.array([[0, 1, 0, 0], [1, 0, 0, 0], [0, 0, 0, 1], [0, 0, 1, 0.0]]), [0, 0, 1, 1]
TO_CENTRE = np.array([[0.5, 0, 0.5, 0], [0, 0.5, 0, 0.5], [-1, 0, 1, 0], [0, -1, 0, 1]])


def write_yolo(path, rows=False, **facts):
    """It finds the red thing twice: as a buoy at 0.9, and as a ship at 0.7."""
    weights, offsets = np.zeros((2, 6, 4)), np.zeros((2, 6))
    mix = np.eye(4) if rows else TO_CENTRE
    weights[:, :4], offsets[:, :4] = mix @ CORNERS[0], mix @ CORNERS[1]
    offsets[:, 4:] = [[0.9, 1], [0.7, 0]] if rows else [[0.1, 0.9], [0.7, 0.2]]
    model = parse_model(RED_BOUNDS)
    for name, values in dict(weights=weights, offsets=offsets).items():
        values = values if rows else values.swapaxes(0, 1)
        model.graph.initializer.append(onnx.numpy_helper.from_array(np.float32([values]), name))
    usual = dict(task="detect", imgsz=[96, 128], names={0: "ship", 1: "buoy"})
    onnx.helper.set_model_props(model, {k: str(v) for k, v in (usual | facts).items()})
    onnx.save(model, path)
    return str(path)


def picture(height=200, width=512):
    image = np.zeros((height, width, 3), np.uint8)
    image[40:80, 120:180, 2] = 255
    return image


@pytest.mark.parametrize("size", [(200, 512), (384, 200)])
@pytest.mark.parametrize(
    "form", [{}, dict(rows=True, end2end=True), dict(rows=True, args=dict(nms=True))]
)
def test_boxes_come_back_in_the_picture_s_pixels(tmp_path, size, form):
    path = write_yolo(tmp_path / "own.ONNX", **form)
    (buoy,) = open_detector(path, (), 0.5)(picture(*size))
    assert buoy == (pytest.approx((120, 40, 180, 80), abs=0.01), "buoy", -1, pytest.approx(0.9))
    assert [box.kind for box in open_detector(path, ["ship"], 0.5)(picture(*size))] == ["ship"]
    assert open_detector(path, (), 0.95)(picture(*size)) == []


@pytest.mark.parametrize(
    ("facts", "words"),
    [
        (dict(task="obb"), "whose task"),
        (dict(head="RTDETRDecoder"), "not a YOLO"),
        (dict(names="__import__('os')"), "lacks the names"),
        (dict(names={0: "ship"}), "no class 'buoy'"),
    ],
)
def test_what_would_be_misread_is_refused(tmp_path, facts, words):
    with pytest.raises(UserError, match=words):
        open_detector(write_yolo(tmp_path / "own.onnx", **facts), ["buoy"], 0.5)


def test_boxes_are_kept_until_the_picture_or_the_model_changes(tmp_path, monkeypatch):
    path, opened = write_yolo(tmp_path / "own.onnx"), []
    monkeypatch.setattr(
        box_detectors, "open_detector", lambda *given: opened.append(1) or open_detector(*given)
    )

    def detect(image):
        return StoringDetector(tmp_path, path, (), 0.5)(image)

    assert detect(picture()) == detect(picture()) and len(opened) == 1
    assert detect(np.roll(picture(), 40, 1))[0].bbox[0] == pytest.approx(160)
    write_yolo(tmp_path / "own.onnx", names={0: "ship", 1: "mark"})
    assert detect(picture())[0].kind == "mark"


def test_predict_takes_the_file_without_torch(harbour, tmp_path):
    path, out = write_yolo(tmp_path / "own.onnx"), tmp_path / "targets.jsonl"
    arguments = ["predict", "--detector", path, "--data", str(harbour), "--out", str(out)]
    code = (
        "import sys; from gaussianfusion.cli import main; "
        f"sys.exit(main({[*arguments, '--every', '5']}) or 'torch' in sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)
    lines = [json.loads(line) for line in out.read_text().splitlines()]
    assert {target["class_name"] for line in lines for target in line["targets"]} == {"buoy"}
    assert len(list(harbour.glob(".detections/*"))) >= len(lines)
