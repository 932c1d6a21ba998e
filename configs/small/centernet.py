# What makes a model fit two CPU cores. The other small models of ours inherit it.
_base_ = "../centernet.py"

model = dict(
    backbone=dict(name="mobilenetv4_conv_small.e2400_r224_in1k"),
    neck=dict(type="SumPyramid", out_channels=48),
    bbox_head=dict(in_channels=48, hidden=96, heatmap_hidden=32),
)
train_dataloader = dict(batch_size=4, num_workers=0)
val_dataloader = dict(num_workers=0)
test_dataloader = dict(num_workers=0)
train_window = (640, 192)
train_cfg = dict(max_epochs=24, val_interval=4)
optim_wrapper = dict(
    optimizer=dict(lr=2e-3),
    # At the heads' rate the backbone forgets its pretraining within an epoch.
    paramwise_cfg=dict(custom_keys=dict(backbone=dict(lr_mult=0.15), echo_check=dict(lr_mult=2))),
)
# A short run has not finished learning to detect when the 3D stage begins.
custom_hooks = [
    dict(
        type="StagedLossHook",
        stages=[
            dict(
                until=0.05,
                freeze=True,
                weights=dict(heatmap=2, offset=1, box_size=0.5, default=0.1),
            ),
            dict(
                until=0.5,
                weights=dict(heatmap=2, box_size=0.5, rotation=0.2, fused_rotation=0.2, default=1),
            ),
            dict(
                until=1,
                weights=dict(
                    heatmap=2,
                    offset=1,
                    box_size=0.5,
                    rotation=0.3,
                    fused_rotation=0.3,
                    default=2,
                ),
            ),
        ],
    )
]
param_scheduler = [
    dict(type="LinearLR", start_factor=0.05, span=(0, 0.03)),
    dict(type="CosineAnnealingLR", eta_min_ratio=0.01, span=(0.3, 1)),
]
