# 2D pretraining on the output of `gfpp convert coco`. Pass its best.pth to `--pretrained-2d`.
_base_ = "centernet.py"

val_cfg = dict(type="LossValLoop")
default_hooks = dict(checkpoint=dict(metric="loss", greater_is_better=False))
# One stage, so that validation losses are comparable. Labels with 3D boxes train nothing more.
custom_hooks = [
    dict(
        type="StagedLossHook",
        patience=5,
        stages=[dict(until=1, weights=dict(heatmap=2, offset=1, box_size=0.5, default=0))],
    )
]
