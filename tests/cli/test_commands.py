import json
import subprocess
import sys
from pathlib import Path

import mmdet3d
import timm

TOOLS = Path(__file__).parents[2] / "tools"


def test_help_imports_nothing_heavy():
    code = (
        "import sys; from gaussianfusion.cli import build_parser; build_parser().format_help();"
        "print({'torch', 'numpy', 'mmengine'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"


def test_tools_work_from_any_folder_and_beside_another_projects_package(tmp_path):
    (tmp_path / "projects").mkdir()
    (tmp_path / "projects/__init__.py").write_text("raise ImportError")
    command = [sys.executable, TOOLS / "train.py", "configs/gfpp_dynamic.py"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 2 and len(done.stderr.splitlines()) == 1
    assert "data/pohang" in done.stderr and "gfpp convert pohang" in done.stderr


def test_mistakes_get_one_message(trained, tiny, tmp_path, refused):
    run = "--data", tiny, "--work-dir", tmp_path
    assert "small/centernet" in refused("train", "centrenet", *run)
    assert "KEY=VALUE" in refused("train", "centernet", *run, "--cfg-options", "lr")
    assert "train, val" in refused(
        "test", "small/centernet", trained[1] / "best.pth", *run, "--split", "tset"
    )
    predict = (
        "predict",
        trained[0],
        trained[1] / "best.pth",
        "--data",
        tiny,
        "--out",
        tmp_path / "t.jsonl",
    )
    assert "Choose among: cpu" in refused(*predict, "--device", "gpu")
    assert "Leave it out" in refused("train", "small/smoke", *run, "--pretrained-2d", "best.pth")
    assert "camera_front" in refused("convert", "astyx", tmp_path, "--out", tmp_path)


def test_weights_that_cannot_be_had_stop_the_run(tiny, tmp_path, refused, monkeypatch):
    create = timm.create_model

    def offline(name, pretrained=False, **options):
        if pretrained:
            raise ConnectionError
        return create(name, **options)

    monkeypatch.setattr(timm, "create_model", offline)
    assert "--no-pretrained" in refused(
        "train", "small/centernet", "--data", tiny, "--work-dir", tmp_path
    )


def test_mmdet3d_s_own_scripts_run_our_config(trained, tiny, tmp_path):
    options = "--work-dir", tmp_path, "--cfg-options", f"data_root={tiny}", "train_cfg.max_epochs=1"
    # They import mmcv's operators before any config, so mmcv-lite needs our stand-in first.
    code = "import sys, runpy, gaussianfusion; runpy.run_path(sys.argv.pop(1), None, '__main__')"
    for script, *checkpoint in (["train.py"], ["test.py", tmp_path / "best.pth"]):
        path = Path(mmdet3d.__file__).parent / ".mim/tools" / script
        subprocess.run(
            [sys.executable, "-c", code, path, trained[0], *checkpoint, *options], check=True
        )
    assert json.loads((tmp_path / "metrics.json").read_text())["frames"] == 5
