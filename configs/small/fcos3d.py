_base_ = "../fcos3d.py"

model = dict(
    backbone=dict(name="mobilenetv4_conv_small.e2400_r224_in1k"),
    neck=dict(in_channels=[32, 64, 96, 960], out_channels=64, num_outs=3),
    bbox_head=dict(
        in_channels=64,
        feat_channels=64,
        stacked_convs=1,
        strides=[8, 16, 32],
        regress_ranges=((-1, 48), (48, 96), (96, 1e8)),
        cls_branch=(32,),
        reg_branch=((), (32,), (), ()),
        dir_branch=(32,),
        centerness_branch=(32,),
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
