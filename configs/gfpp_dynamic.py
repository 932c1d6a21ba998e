# The thesis's chosen model: early fusion, RGPNet-B and frustums that grow with depth.
_base_ = "centernet.py"

model = dict(
    early_fusion=dict(type="EarlyFusion"),
    bbox_head=dict(
        type="CenterFusionHead",
        associator=dict(
            type="RGPNet",
            encoder=dict(type="MixerEncoder", tokens=128),
            frustum=dict(type="DynamicFrustum", epsilon=0.5, delta=1.0, k=5e-6, cap=2.0),
        ),
    ),
)
