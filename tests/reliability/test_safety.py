"""Interruptions, files that carry code, limits, and the user's own files."""

import contextlib
import errno
import json
import os
import pickle
import resource
import shutil
import struct
import subprocess
import sys
import zlib
from pathlib import Path

import cv2
import numpy as np
import pytest
import torch

from gaussianfusion.datasets.infos import read_infos, write_infos
from gaussianfusion.datasets.label_sets import read_folder
from gaussianfusion.files import write_array
from helpers import Bomb
from workboat import sentence, workboat, write_nmea


class Killed(BaseException):
    pass


@pytest.mark.parametrize("fault", [Killed(), OSError(errno.ENOSPC, "No space left on device")])
def test_splits_change_all_together_wherever_the_writing_stops(tiny, tmp_path, monkeypatch, fault):
    infos, outcomes = read_infos(tiny, "train"), set()
    metainfo, frames = infos["metainfo"], infos["data_list"]
    old, new = dict(train=frames[:4], test=frames[4:]), dict(train=frames[:1], val=frames[1:])
    for step in range(16):
        write_infos(tmp_path, metainfo, old)
        left = iter(range(step))

        def failing(act, left=left):
            def call(*args, **kwargs):
                if next(left, None) is None:
                    raise fault
                return act(*args, **kwargs)

            return call

        with monkeypatch.context() as patch:
            for name in ("write_bytes", "rename", "replace", "unlink", "rmdir"):
                patch.setattr(Path, name, failing(getattr(Path, name)))
            with contextlib.suppress(type(fault)):
                write_infos(tmp_path, metainfo, new)
        outcomes.add(tuple((split, len(part)) for split, part in read_folder(tmp_path)[1].items()))
    assert outcomes == {(("test", 2), ("train", 4)), (("train", 1), ("val", 5))}


def test_a_small_array_that_does_not_fit_is_not_taken_as_written(tmp_path):
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (1000, limits[1]))
    try:
        with pytest.raises(OSError, match="too large"):
            write_array(tmp_path / "points.npy", np.ones((60, 8), np.float32))
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert not list(tmp_path.iterdir())


def test_no_command_runs_code_from_infos_or_checkpoints(tiny, trained, stereo, tmp_path, refused):
    (config, run), bad, bomb = trained, tmp_path / "bad", tmp_path / "bomb.pth"
    shutil.copytree(tiny, bad)
    for path in bad.glob("infos_*"):
        path.write_bytes(pickle.dumps(Bomb(tmp_path / "ran")))
    torch.save(dict(state_dict={}, meta=Bomb(tmp_path / "ran")), bomb)
    work, out = ("--work-dir", tmp_path / "work"), ("--out", tmp_path / "targets.jsonl")
    labels = tiny.parent / "source/val.json"
    for command in (
        ("check", bad),
        ("label", bad, "--boxes", labels),
        ("calibrate", bad),
        ("convert", "labels", labels, "--out", bad),
        ("train", config, "--data", bad, *work),
        ("test", config, run / "best.pth", "--data", bad, *work),
        ("predict", config, run / "best.pth", "--data", bad, *out),
        ("benchmark", "--data", bad),
    ):
        assert "infos hold only data" in refused(*command)
    train = "train", config, "--data", tiny, *work
    for command in (
        (*train, "--resume", bomb),
        (*train, "--pretrained-2d", bomb),
        (*train, "--cfg-options", f"load_from={bomb}"),
        ("train", "small/fcos3d_radar", *train[2:], "--cfg-options", f"model.checkpoint={bomb}"),
        ("test", config, bomb, "--data", tiny, *work),
        ("predict", config, bomb, "--data", tiny, *out),
        ("export", config, bomb, "--out", tmp_path / "model.onnx"),
        (
            "convert",
            "pohang",
            stereo.parent / "raw",
            "--out",
            tmp_path / "out",
            "--segmenter",
            bomb,
        ),
    ):
        assert "could run code" in refused(*command)
    assert not (tmp_path / "ran").exists()


def capped(*arguments):
    """Runs a command in 2 GB of address space, and returns its status and its last line."""
    done = subprocess.run(
        [sys.executable, "-m", "gaussianfusion.cli", *map(str, arguments)],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_AS, (2 << 30, 2 << 30)),
        env=dict(os.environ, LOKY_MAX_CPU_COUNT="1", OPENCV_FOR_THREADS_NUM="1"),
        capture_output=True,
        text=True,
    )
    return done.returncode, done.stderr.splitlines()[-1]


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces the cap")
def test_limits_hold_under_a_cap_on_memory(tmp_path):
    workboat(tmp_path, "top_view")
    write_nmea(tmp_path)
    convert = "convert", "folder", tmp_path, "--out", tmp_path / "out"
    turn = tmp_path / "radar/turn 1.png"
    cv2.imwrite(str(turn), np.full((4096, 4096), 255, np.uint8))
    assert capped(*convert) == (0, "unlabelled: 8")

    for path in (tmp_path / "out").rglob("*.npy"):
        write_array(path, np.ones((70_000, 9), np.float32))
    status, message = capped("check", tmp_path / "out")
    assert status == 2 and "the limit is 65536" in message

    content = bytearray(turn.read_bytes())
    content[16:24] = struct.pack(">II", 30_000, 30_000)
    content[29:33] = struct.pack(">I", zlib.crc32(content[12:29]))
    turn.write_bytes(content)
    status, message = capped(*convert)
    assert status == 2 and "turn 1.png: past the limit" in message


def test_outputs_replace_earlier_ones_but_never_a_recording(trained, tiny, tmp_path, gfpp, refused):
    workboat(tmp_path, "points", as_video=True)
    write_nmea(tmp_path)
    (tmp_path / "arpa.log").write_text(sentence("RATTM,00,1.0,90.0,T,0,0,T,,,N,,T,,120000,A"))
    before = {path: path.read_bytes() for path in tmp_path.glob("*.*")}
    targets = tmp_path / "targets.jsonl"
    predict = "predict", trained[0], trained[1] / "best.pth", "--data", tiny, "--out", targets
    assert "may be a recording" in refused(*predict, "--video", tmp_path / "camera.MP4")
    for _ in range(2):
        gfpp(*predict, "--video", tmp_path / "film.mp4")
    line = dict(
        origin=[54, 10], own_ship=dict(north=0, east=0, heading=0), targets=[dict(north=90, east=0)]
    )
    targets.write_text("\n".join(json.dumps(dict(line, time=time)) for time in range(5)))
    for option, name in (
        ("--nmea", "nmea.log"),
        ("--nmea", "arpa.log"),
        ("--geojson", "rig.json"),
        ("--out", "radar.csv"),
    ):
        assert name in refused("track", targets, option, tmp_path / name)
    for _ in range(2):
        gfpp("track", targets, "--nmea", tmp_path / "tracks.nmea", "--own-ship")
    assert all(path.read_bytes() == content for path, content in before.items())
