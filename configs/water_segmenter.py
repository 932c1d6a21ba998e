# Tells water from the rest, for the stereo plane. It trains on water masks.
_base_ = ["_base_/data.py", "_base_/schedule.py", "_base_/runtime.py"]

model = dict(
    type="WaterSegmenter",
    backbone=dict(type="TimmBackbone", name="resnet34.a1_in1k", pretrained=True),
    widths=[256, 128, 128, 64, 32],
)
input_width = 640
train_dataloader = dict(
    batch_size=4,
    dataset=dict(
        type="WaterMaskDataset",
        pipeline=[
            dict(type="LoadFrame"),
            dict(type="LoadWaterMask"),
            dict(type="ShiftWindow", shift=0.15, zoom=(0.8, 1.25)),
            dict(type="MirrorFrame"),
            dict(type="JitterColour", amount=0.5, gamma=0.35),
            dict(type="PackWaterMask"),
        ],
    ),
)
val_dataloader = test_dataloader = dict(
    dataset=dict(
        type="WaterMaskDataset",
        pipeline=[dict(type="LoadFrame"), dict(type="LoadWaterMask"), dict(type="PackWaterMask")],
    )
)
val_evaluator = test_evaluator = dict(type="WaterMetric")
default_hooks = dict(checkpoint=dict(metric="IoU"))
train_cfg = dict(max_epochs=60)
optim_wrapper = dict(optimizer=dict(_delete_=True, type="RMSprop", lr=1e-4, weight_decay=1e-5))
custom_hooks = []
