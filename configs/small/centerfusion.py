# CenterFusion: the nearest echo in each frustum.
_base_ = "centernet.py"

model = dict(
    bbox_head=dict(
        type="ResidualFusionHead",
        associator=dict(
            type="NearestAssociator",
            frustum=dict(type="DynamicFrustum", epsilon=0.5, delta=1.0, k=5e-6, cap=2.0),
        ),
    )
)
