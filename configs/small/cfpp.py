# CenterFusion++: early fusion, and LFANet on a snapshot of each frustum.
_base_ = "centerfusion.py"

model = dict(
    early_fusion=dict(type="EarlyFusion"),
    early_fusion_dropout=0.5,
    bbox_head=dict(associator=dict(type="LFANet", within_frustum=True, features=48)),
)
