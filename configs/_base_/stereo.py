_base_ = ["data.py", "schedule.py", "runtime.py"]

_base_.train_dataloader.dataset.pipeline = [
    dict(type="LoadFrame"),
    dict(type="LoadRight", lidar=True),
    dict(type="MirrorFrame"),
    dict(type="JitterColour", amount=0.3),
    dict(type="PackStereoFrame"),
]
_base_.val_dataloader.dataset.pipeline = _base_.test_dataloader.dataset.pipeline = [
    dict(type="LoadFrame"),
    dict(type="LoadRight"),
    dict(type="PackStereoFrame"),
]
train_dataloader = val_dataloader = test_dataloader = dict(dataset=dict(stereo=True))
default_hooks = dict(checkpoint=dict(metric="BEV_mAP"))
custom_hooks = []
