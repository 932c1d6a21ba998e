import re
import shlex
from pathlib import Path

import pytest
import torch
import yaml

from gaussianfusion.cli import build_parser
from gaussianfusion.engine.config import read_config
from gaussianfusion.experiments.sweep_file import plan, read_sweep, select
from gaussianfusion.export.restoring import PLAIN_METAINFO, build_model
from gaussianfusion.stock.data_settings import fill_settings
from helpers import make_objects, make_scene

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def blocks(page, language):
    return re.findall(rf"(?s)```{language}\n(.*?)```", page.read_text())


def test_the_associator_example_works(tiny, tmp_path, monkeypatch, gfpp):
    module, config, *_ = blocks(ROOT / "docs/extending.md", "python")
    (tmp_path / "median.py").write_text(module)
    (tmp_path / "median_config.py").write_text(config)
    monkeypatch.syspath_prepend(tmp_path)
    associator = build_model(tmp_path / "median_config.py", PLAIN_METAINFO)[0].bbox_head.associator
    proposals = make_objects([[[100, 50, 140, 80], [0, 0, 9, 9]]], [[50, 50]])
    found = associator(proposals, make_scene([[[0, 2, z] for z in (53, 48, 49, 90)]]))
    assert found.values.equal(torch.tensor([[[49.0], [0]]])) and found.valid.tolist() == [
        [True, False]
    ]
    run = "--data", tiny, "--work-dir", tmp_path, "--epochs", 1, "--no-pretrained"
    gfpp(
        "train",
        tmp_path / "median_config.py",
        *run,
        "--cfg-options",
        "train_window=(64,64)",
        "input_width=128",
    )


def test_the_ranger_example_works():
    names = {}
    exec(*blocks(ROOT / "docs/ranger.md", "python"), names)
    assert names["boat"].range == pytest.approx(201, abs=3)
    assert names["boat"].velocity == pytest.approx([4, 0], abs=0.6)


def test_the_tracker_example_works():
    names = {}
    exec(*blocks(ROOT / "docs/tracking.md", "python"), names)
    assert names["track"].place == pytest.approx([900, 6 * 17.5], abs=1)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_commands_parse_and_links_lead_somewhere(page):
    for line in "".join(blocks(page, "sh")).replace("\\\n", " ").splitlines():
        if line.strip().startswith("gfpp "):
            build_parser().parse_args(shlex.split(line, comments=True)[1:])
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        path = page.parent / (target or page.name)
        assert path.exists()
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", path.read_text().lower())
            assert anchor in [re.sub(r"[^\w -]", "", text).replace(" ", "-") for text in headings]


def test_the_model_index_names_configs_that_build():
    (metafile,) = yaml.safe_load((ROOT / "model-index.yml").read_text())["Import"]
    content = yaml.safe_load((ROOT / metafile).read_text())
    assert len(content["Models"]) > 5
    for entry in content["Models"]:
        assert entry["In Collection"] in [
            collection["Name"] for collection in content["Collections"]
        ]
        assert (ROOT / entry["Config"]).is_file()
        cfg = read_config(ROOT / entry["Config"])
        fill_settings(cfg.model, lambda: 1, lambda: dict(base_depth=[9, 1], base_dims=[[1, 1, 1]]))
        build_model(cfg, PLAIN_METAINFO)


@pytest.mark.parametrize(
    "name",
    ["centerfusion", "gaussianfusion", "cfpp", "gfpp_static", "gfpp_dynamic", "gfpp_bearing"],
)
def test_a_small_model_differs_from_its_twin_only_in_size(name):
    models = [read_config(folder + name).model for folder in ("", "small/")]
    for model in models:
        del model.backbone, model.neck
        for key in ("in_channels", "hidden", "heatmap_hidden"):
            model.bbox_head.pop(key, None)
        model.bbox_head.associator.pop("features", None)
    assert models[0] == models[1]


def test_the_table_of_experiments_covers_the_thesis_s_settings():
    runs, chosen = plan(read_sweep("thesis")), []
    for command in re.findall(
        r"`gfpp (sweep thesis --only .*?)`", (ROOT / "README.md").read_text()
    ):
        patterns = build_parser().parse_args(shlex.split(command)).only
        chosen.append({run.setting for run in select(runs, patterns)})
    assert list(map(len, chosen)) == [18, 8, 3, 5] and len(set().union(*chosen)) == 32
