# mmdet3d's SMOKE, camera only: our outside baseline.
_base_ = "_base_/stock.py"

model = dict(
    type="SMOKEMono3D",
    backbone=dict(type="TimmBackbone", name="dla34.in1k", pretrained=True),
    neck=dict(
        type="DLANeck",
        in_channels=[64, 128, 256, 512],
        start_level=0,
        end_level=3,
        norm_cfg=dict(type="GN", num_groups=32),
    ),
    bbox_head=dict(
        type="SMOKEMono3DHead",
        in_channels=64,
        feat_channels=64,
        stacked_convs=0,
        strides=None,
        group_reg_dims=(8,),
        dim_channel=[3, 4, 5],
        ori_channel=[6, 7],
        cls_branch=(256,),
        reg_branch=((256,),),
        dir_branch=(),
        use_direction_classifier=False,
        bbox_coder=dict(
            type="SMOKECoder", code_size=7, base_depth="from_data", base_dims="from_data"
        ),
        loss_cls=dict(type="mmdet.GaussianFocalLoss"),
        loss_bbox=dict(type="mmdet.L1Loss", reduction="sum", loss_weight=1 / 300),
        loss_dir=dict(type="mmdet.CrossEntropyLoss"),
    ),
)
