import json
import shutil
import subprocess
import sys

import cv2
import numpy as np
import onnx
import pytest
import torch
from mmdet3d.registry import INFERENCERS

from gaussianfusion import Detector, RadarImage, View
from gaussianfusion.datasets.annotations import box_2d, box_3d, by_image
from gaussianfusion.datasets.infos import read_frame_image, read_infos, read_radar, write_infos
from gaussianfusion.datasets.schema import make_metainfo
from gaussianfusion.errors import UserError
from gaussianfusion.export.onnx_graph import export
from gaussianfusion.export.restoring import build_model
from gaussianfusion.export.torch_backend import Network, TorchBackend
from gaussianfusion.geometry.poses import CAMERA_AXES, UP_AXES, mount_pose
from gaussianfusion.inference.detector import FORWARD
from gaussianfusion.radar.deskew import COLUMNS
from helpers import CAM2IMG, all_frames, crowd, tiny_config

METAINFO = make_metainfo("test", ["boat"], COLUMNS, 400.0)


def lively(config):
    """A random model whose peaks score high and differ, as a trained one's do."""
    model, card = build_model(config, METAINFO, 0.01)
    for layer in model.modules():
        if isinstance(layer, torch.nn.BatchNorm2d):
            layer.momentum = 1.0
            torch.nn.init.normal_(layer.bias, std=0.1)
    for name, parameter in model.named_parameters():
        if "conv_offset" in name or name == "early_fusion.weight":
            torch.nn.init.normal_(parameter, std=0.02)
    model.train().extract_feat(dict(imgs=torch.randn(2, 3, 128, 256), scene=crowd()[1]))
    model.bbox_head.heatmap.reset_output(0)
    torch.nn.init.normal_(model.bbox_head.heatmap.rest[0].weight, std=0.3)
    if hasattr(model.bbox_head, "echo_check"):
        torch.nn.init.constant_(model.bbox_head.echo_check.trust[-1].bias, 3)
    for name, buffer in model.named_buffers():
        if name.endswith("knows_water"):
            buffer.fill_(True)
    model.bbox_head.median_focal.fill_(105)
    model.bbox_head.median_size.fill_(12)
    return model.eval(), card


def view(echoes, height=128):
    rng = np.random.default_rng(echoes)
    z = rng.uniform(30, 200, echoes)
    radar = np.column_stack(
        [rng.uniform(-0.6, 0.6, echoes) * z, 0 * z + 3, z, rng.uniform(size=(echoes, 6))]
    )
    radar[:, 5] = z // 10 - 4  # blobs, one of them numbered -1
    return View(
        rng.integers(256, size=(height, 256, 3), dtype=np.uint8),
        radar,
        CAM2IMG,
        water_plane=[0, 1, 0, 3],
    )


def assert_same(first, second, count=10):
    assert len(first) >= count
    for target in first[:count]:
        twin = min(second, key=lambda other: np.abs(np.subtract(other.bbox, target.bbox)).sum())
        assert [*twin.bbox, *twin.box_3d, twin.score] == pytest.approx(
            [*target.bbox, *target.box_3d, target.score], rel=2e-3, abs=2e-3
        )


def test_the_checkpoint_s_settings_win_over_the_config_s(trained, tmp_path, capsys):
    config, run = trained

    def load(model):
        (tmp_path / "other.py").write_text(f"_base_ = {str(config)!r}\nmodel = {model}")
        return Detector(tmp_path / "other.py", run / "best.pth")

    assert load(dict(early_fusion=dict(bar_width=3), bbox_head=dict(relative=True))).radar_columns
    assert not capsys.readouterr().err
    other = load(dict(early_fusion=dict(bar_width=9), bbox_head=dict(max_peaks=7)))
    assert "bar_width=3 where the config has bar_width=9" in capsys.readouterr().err
    model = other.backend.network.model
    assert (model.early_fusion.bar_width, model.bbox_head.max_peaks) == (3, 7)


def test_detector_test_and_predict_give_the_same_boxes(trained, tiny, tmp_path, gfpp):
    # The packaged config is for a wider input, so the width has to come from the checkpoint.
    config, checkpoint = "small/gfpp_dynamic", trained[1] / "best.pth"
    gfpp("test", config, checkpoint, "--data", tiny, "--work-dir", tmp_path)
    gfpp(
        "predict",
        config,
        checkpoint,
        "--data",
        tiny,
        "--split",
        "val",
        "--out",
        tmp_path / "t.jsonl",
        "--threshold",
        1e-6,
    )
    results = by_image(json.loads((tmp_path / "results.json").read_text()))
    lines = [json.loads(line) for line in (tmp_path / "t.jsonl").read_text().splitlines()]
    detector = INFERENCERS.build(
        dict(type="GaussianFusionInferencer", model=config, weights=checkpoint, threshold=0)
    )
    for frame, line in zip(read_infos(tiny, "val")["data_list"], lines, strict=True):
        best = results[frame["sample_idx"]][0]
        target = detector(
            read_frame_image(tiny, frame), read_radar(tiny, frame, 6)[:, :3], CAM2IMG
        )[0]
        assert target.bbox + target.box_3d == pytest.approx(box_2d(best) + box_3d(best), abs=0.01)
        assert (
            line["targets"][0]["range"] == pytest.approx(target.range)
            and "north" not in line["targets"][0]
        )


@pytest.mark.parametrize(
    "name", ["centerfusion", "gaussianfusion", "cfpp", "gfpp_dynamic", "gfpp_bearing"]
)
def test_onnx_equals_torch_for_no_few_and_many_echoes(tmp_path, name):
    # Fewer tokens make the sampling loop quick to trace, and the full-size network is traced once.
    options = {"model.bbox_head.associator.encoder.tokens": 8} if name == "gfpp_dynamic" else {}
    if name == "centerfusion":
        options = {
            "model.backbone.name": "dla34",
            "model.neck": dict(_delete_=True, type="DeformableDLANeck"),
            "model.bbox_head.in_channels": 64,
        }
    model, card = lively(tiny_config(tmp_path, name, **options))
    export(model, card, tmp_path / "m.onnx")
    assert {node.domain for node in onnx.load(tmp_path / "m.onnx").graph.node} == {""}
    assert b"site-packages" not in (tmp_path / "m.onnx").read_bytes()
    ours, exported = Detector(TorchBackend(model, card, "cpu")), Detector(tmp_path / "m.onnx")
    views = [view(0), view(5, 200), view(3000)]
    found = exported.batch(views)
    for first, second in zip(ours.batch(views), found, strict=True):
        assert_same(first, second)
    assert {t.range_source for t in found[0]} == {"camera"} and "radar" in {
        t.range_source for t in found[2]
    }
    if name == "gfpp_bearing":
        code = "import sys, gaussianfusion as g; g.Detector(sys.argv[1])"
        code += "; print('torch' in sys.modules)"
        assert (
            subprocess.check_output([sys.executable, "-c", code, tmp_path / "m.onnx"], text=True)
            == "False\n"
        )


@pytest.mark.parametrize("name", ["centernet", "gfpp_dynamic", "gfpp_bearing"])
def test_leaving_out_weak_peaks_changes_no_target(tmp_path, name):
    model, card = lively(tiny_config(tmp_path, name))
    (peaks,) = Detector(TorchBackend(model, card, "cpu")).batch([view(300)])
    model.bbox_head.min_score = peaks[20].score
    detector = Detector(TorchBackend(model, card, "cpu"))
    (everything,) = detector.batch([view(300)])
    detector.threshold = everything[12].score
    counts = []
    detector.backend.network.register_forward_hook(
        lambda _, given, found: counts.append(found["scores"].shape[1])
    )
    (best,) = detector.batch([view(300)])
    assert len(best) == 13 and counts == [21]
    assert_same(best, everything, 13)


def test_folding_batch_norm_changes_nothing(tmp_path):
    model, _ = lively("gfpp_dynamic")
    folded, inputs = Network(model).model, dict(imgs=torch.randn(2, 3, 128, 256), scene=crowd()[1])
    assert not any(isinstance(layer, torch.nn.BatchNorm2d) for layer in folded.modules())
    torch.testing.assert_close(
        folded.extract_feat(inputs), model.extract_feat(inputs), atol=2e-3, rtol=2e-3
    )


@pytest.fixture
def detector(tmp_path):
    return Detector(TorchBackend(*lively(tiny_config(tmp_path, "gfpp_bearing")), "cpu"))


def moored(scan, scale):
    mount = mount_pose([0, 0, 0], [0, 0, 0], UP_AXES)
    return RadarImage(scan, scale, mount, period=1, speed=0, turn_rate=0, camera_height=3)


def test_the_scan_sets_the_range_unless_it_is_stale(detector):
    image, scan = view(0).image, np.zeros((512, 512), np.uint8)
    cv2.circle(scan, (256, 256), 100, 255, 8)
    ranges = []
    for scale in (1.0, 2.0):
        ranged = [
            t.range
            for t in detector(image, moored(scan, scale), CAM2IMG, cam2body=FORWARD, radar_age=0)
            if t.range_source == "radar"
        ]
        ranges.append(np.median(ranged))
    assert ranges[1] / ranges[0] == pytest.approx(2, abs=0.15)
    assert detector(image, moored(scan, 1.0), CAM2IMG, cam2body=FORWARD, radar_age=4) == detector(
        image, None, CAM2IMG
    )


def test_bearings_are_from_the_bow_and_places_on_the_chart(detector):
    frame, cam2body = view(300), mount_pose([0, 0, 0], [30, 0, 0], CAMERA_AXES)
    cam2world = mount_pose([100, 200, 0], [90, 0, 0], np.eye(3)) @ cam2body
    target = detector(frame.image, frame.radar, CAM2IMG, cam2world=cam2world, cam2body=cam2body)[0]
    x, _, z = target.box_3d[:3]
    assert target.relative_bearing == pytest.approx((30 + np.degrees(np.arctan2(x, z))) % 360)
    assert complex(target.north, target.east) == pytest.approx(
        100 + 200j + complex(z, x) * np.exp(1j * np.radians(120))
    )


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (dict(image=np.zeros((128, 256, 3))), "uint8"),
        (dict(image=np.zeros((256, 512, 3), np.uint8)), "intrinsics of the image at this size"),
        (dict(radar=np.zeros((5, 3))), "x, y, z, intensity"),
        (dict(water_plane=[0, -1, 0, 3]), "unit vector down"),
        (dict(cam2world=2 * np.eye(4)), "cam2world"),
    ],
)
def test_mistakes_are_named(detector, change, words):
    with pytest.raises(UserError, match=words):
        detector(**{**vars(view(5)), **change})


def test_predict_skips_an_unreadable_frame_and_track_takes_its_output(raw, trained, tmp_path, gfpp):
    sequence = shutil.copytree(
        raw / "sim0000", tmp_path / "raw", ignore=shutil.ignore_patterns("lidar")
    )
    gfpp("convert", "pohang", sequence, "--out", tmp_path / "infos")
    (sequence / "stereo/left_images/000102.png").write_bytes(b"cut")
    outputs = "--out", tmp_path / "t.jsonl", "--video", tmp_path / "v.mp4", "--threshold", 0.001
    assert "6 frames; 1 frames skipped" in gfpp(
        "predict", trained[0], trained[1] / "best.pth", "--data", tmp_path / "infos", *outputs
    )
    assert cv2.VideoCapture(str(tmp_path / "v.mp4")).get(cv2.CAP_PROP_FRAME_COUNT) == 6
    line = json.loads((tmp_path / "t.jsonl").read_text().splitlines()[0])
    frame = all_frames(tmp_path / "infos")[0]
    assert line["own_ship"]["north"] == frame["cam2world"][0][3] and line[
        "origin"
    ] == pytest.approx([36.02, 129.38], abs=1e-3)
    gfpp("track", tmp_path / "t.jsonl", "--nmea", tmp_path / "a.nmea")
    assert (tmp_path / "a.nmea").read_text().count("$RATTM,00,")


def test_predict_counts_the_frames_whose_radar_is_too_old(trained, tiny, tmp_path, gfpp):
    folder = shutil.copytree(tiny.parent, tmp_path / "copy") / tiny.name
    infos = read_infos(folder, "val")
    for frame, age in zip(infos["data_list"], (1, 3.5)):
        frame["radar_time"] = frame["timestamp"] - age
    write_infos(folder, infos["metainfo"], dict(val=infos["data_list"]))
    options = "--data", folder, "--split", "val", "--out", tmp_path / "t.jsonl"
    summary = gfpp("predict", trained[0], trained[1] / "best.pth", *options)
    assert "in 1, radar older than 3 s" in summary


def test_onnx_does_not_pass_off_the_cpu_as_a_gpu(tmp_path, monkeypatch):
    monkeypatch.setattr("onnxruntime.get_available_providers", lambda: ["CPUExecutionProvider"])
    (tmp_path / "model.onnx").write_bytes(b"any")
    with pytest.raises(UserError, match="cannot run on cuda:1"):
        Detector(tmp_path / "model.onnx", device="cuda:1")


def test_onnx_refuses_a_gpu_that_fails_to_load(tmp_path, monkeypatch):
    tensor = onnx.helper.make_tensor_value_info("x", onnx.TensorProto.FLOAT, [1])
    graph = onnx.helper.make_graph([], "nothing", [tensor], [tensor])
    opset = onnx.helper.make_opsetid("", 18)
    model = onnx.helper.make_model(graph, ir_version=9, opset_imports=[opset])
    model.metadata_props.add(key="gaussianfusion", value="{}")
    onnx.save(model, path := tmp_path / "model.onnx")
    # As with onnxruntime-gpu and no CUDA: it is offered, and the session falls back on the CPU.
    monkeypatch.setattr("onnxruntime.get_available_providers", lambda: ["CUDAExecutionProvider"])
    with pytest.raises(UserError, match="could not load it"):
        Detector(path, device="cuda:99")
