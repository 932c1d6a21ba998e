_base_ = ["../fcos3d.py", "../_base_/small.py"]

# The backbone and the budget of our small models, without their neck, head and stages.
globals().update(_base_.pop("small"), custom_hooks=[])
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
