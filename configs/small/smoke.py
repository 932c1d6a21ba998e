_base_ = "../smoke.py"

model = dict(
    backbone=dict(name="mobilenetv4_conv_small.e2400_r224_in1k"),
    neck=dict(_delete_=True, type="SumPyramid", in_channels=[32, 64, 96, 960], out_channels=48),
    bbox_head=dict(
        in_channels=48,
        feat_channels=48,
        cls_branch=(32,),
        reg_branch=((48,),),
        # At the stock weights a short run hardly learns to detect: the corners take the gradient.
        loss_cls=dict(loss_weight=2),
        loss_bbox=dict(loss_weight=1 / 1000),
        norm_cfg=dict(type="GN", num_groups=8),
    ),
)
# The budget of our small models.
train_dataloader = dict(batch_size=4, num_workers=0)
val_dataloader = test_dataloader = dict(num_workers=0)
train_window = (640, 192)
train_cfg = dict(max_epochs=24, val_interval=4)
optim_wrapper = dict(
    optimizer=dict(lr=2e-3), paramwise_cfg=dict(custom_keys=dict(backbone=dict(lr_mult=0.15)))
)
param_scheduler = [
    dict(type="LinearLR", start_factor=0.05, span=(0, 0.03)),
    dict(type="CosineAnnealingLR", eta_min_ratio=0.01, span=(0.3, 1)),
]
