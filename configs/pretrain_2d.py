# Learning from 2D boxes alone, such as those of `gfpp convert coco`.
_base_ = "centernet.py"

model = dict(horizon_band=True, bbox_head=dict(soft_centres=True))
# The band and the coarse view differ in size, so both are cut to one window.
train_window = (1024, 320)
_base_.train_dataloader.dataset.pipeline = [
    dict(type="LoadFrame"),
    dict(type="PasteCopies"),
    dict(type="ShiftWindow", zoom=(0.75, 1.35), about_objects=0.75),
    dict(type="MirrorFrame"),
    dict(type="AddDecoys"),
    dict(type="JitterColour", amount=0.5, gamma=0.35),
    dict(type="PackFrame"),
]
default_hooks = dict(checkpoint=dict(metric="AP50"))
# Labels with 3D boxes train nothing more.
custom_hooks = [
    dict(
        type="StagedLossHook",
        patience=5,
        stages=[dict(until=1, weights=dict(heatmap=2, offset=1, box_size=0.5, default=0))],
    )
]
