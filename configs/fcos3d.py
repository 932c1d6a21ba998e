# mmdet3d's FCOS3D, camera only.
_base_ = "_base_/stock.py"

model = dict(
    type="FCOSMono3D",
    backbone=dict(type="TimmBackbone", name="resnet50.a1_in1k", pretrained=True),
    neck=dict(
        type="mmdet.FPN",
        in_channels=[256, 512, 1024, 2048],
        out_channels=256,
        start_level=1,
        num_outs=5,
        add_extra_convs="on_output",
    ),
    bbox_head=dict(
        type="FCOSMono3DHead",
        in_channels=256,
        feat_channels=256,
        stacked_convs=2,
        strides=[8, 16, 32, 64, 128],
        group_reg_dims=(2, 1, 3, 1),  # offset, depth, size, yaw
        cls_branch=(256,),
        reg_branch=((256,),) * 4,
        dir_branch=(256,),
        dir_offset=0.7854,
    ),
    train_cfg=dict(code_weight=[1, 1, 0.2, 1, 1, 1, 1]),
    test_cfg=dict(use_rotate_nms=True, nms_pre=200, nms_thr=0.05, score_thr=0.02, max_per_img=100),
)
