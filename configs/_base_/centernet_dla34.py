model = dict(
    type="FusionDetector",
    backbone=dict(type="TimmBackbone", name="dla34.in1k", pretrained=True),
    neck=dict(type="DeformableDLANeck"),
    bbox_head=dict(type="CenterNet3DHead", in_channels=64, hidden=256),
)
