import os
import tarfile
from pathlib import Path

import numpy as np
import pytest
import torch
from hypothesis import settings
from mmengine.registry import init_default_scope

import gaussianfusion.plugin  # noqa: F401
from gaussianfusion.cli import main
from helpers import tiny_config, write_benchmark

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def _seeded():
    init_default_scope("mmdet3d")
    torch.manual_seed(0)
    np.random.seed(0)


@pytest.fixture(scope="session")
def samples():
    folder = Path(os.environ.get("GFPP_SAMPLES", "/nonexistent"))
    if not folder.is_dir():
        pytest.skip("GFPP_SAMPLES names no folder of real recordings")
    return folder


@pytest.fixture(scope="session")
def astyx(samples, tmp_path_factory):
    """The real Astyx set, converted."""
    folder = tmp_path_factory.mktemp("astyx")
    with tarfile.open(samples / "astyx.tar.xz") as archive:
        archive.extractall(folder, filter="data")
    assert main(["convert", "astyx", str(folder / "astyx"), "--out", str(folder / "infos")]) == 0
    return folder / "infos"


@pytest.fixture(scope="session")
def tiny(tmp_path_factory):
    """A converted folder of a few drawn frames."""
    folder = tmp_path_factory.mktemp("tiny")
    write_benchmark(folder / "source")
    assert (
        main(["convert", "benchmark", str(folder / "source"), "--out", str(folder / "infos")]) == 0
    )
    return folder / "infos"


@pytest.fixture(scope="session")
def trained(tiny, tmp_path_factory):
    """The config and the work folder of a short run."""
    folder = tmp_path_factory.mktemp("trained")
    config = tiny_config(folder, "gfpp_dynamic")
    assert main(["train", str(config), "--data", str(tiny), "--work-dir", str(folder)]) == 0
    return config, folder


@pytest.fixture(scope="session")
def raw(tmp_path_factory):
    """Three short simulated sequences."""
    folder = tmp_path_factory.mktemp("raw")
    arguments = ["--frames", "15", "--sequence-frames", "7", "--sensors", "radar", "lidar"]
    assert main(["simulate", str(folder), "--seed", "3", *arguments]) == 0
    return folder


@pytest.fixture(scope="session")
def harbour(raw, tmp_path_factory):
    """`raw`, converted."""
    folder = tmp_path_factory.mktemp("harbour")
    assert main(["convert", "pohang", str(raw), "--out", str(folder)]) == 0
    return folder


@pytest.fixture(scope="session")
def stereo(tmp_path_factory):
    """Four simulated harbours of one frame, with every sensor and exact navigation, converted."""
    raw = tmp_path_factory.mktemp("stereo") / "raw"
    arguments = ["--seed", "5", "--frames", "4", "--sequence-frames", "1", "--exact"]
    assert main(["simulate", str(raw), *arguments]) == 0
    assert main(["convert", "pohang", str(raw), "--out", str(raw.with_name("infos"))]) == 0
    return raw.with_name("infos")


@pytest.fixture
def gfpp(capsys):
    """Runs a command that should succeed, and returns its standard output."""

    def run(*args):
        capsys.readouterr()
        status = main([str(arg) for arg in args])
        output = capsys.readouterr()
        assert status == 0, output.err
        return output.out

    return run


@pytest.fixture
def refused(capsys):
    """Runs a command that should end as a user's mistake, and returns its one message."""

    def run(*args):
        capsys.readouterr()
        assert main([str(arg) for arg in args]) == 2
        output = capsys.readouterr()
        assert not output.out and "Traceback" not in output.err
        message = output.err.splitlines()[-1]
        assert message.startswith("gfpp: ")
        return message

    return run
