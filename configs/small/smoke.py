_base_ = ["../smoke.py", "../_base_/small.py"]

# The backbone, the neck and the budget of our small models, without their head and stages.
globals().update(_base_.pop("small"), custom_hooks=[])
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
