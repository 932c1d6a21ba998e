# The thesis's chosen model: early fusion, RGPNet-B and frustums that grow with depth.
_base_ = "centerfusion.py"

model = dict(
    early_fusion=dict(type="EarlyFusion"),
    early_fusion_dropout=0.5,
    bbox_head=dict(associator=dict(type="RGPNet", encoder=dict(type="MixerEncoder", tokens=128))),
)
