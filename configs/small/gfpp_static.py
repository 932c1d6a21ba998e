# GaussianFusion++ as in the thesis's first experiment: RGPNet-A and constant enlargement.
_base_ = "gfpp_dynamic.py"

model = dict(
    bbox_head=dict(
        associator=dict(
            encoder=dict(_delete_=True, type="PointEncoder"),
            frustum=dict(_delete_=True, type="StaticFrustum", epsilon=0.5, delta=1.0),
        )
    )
)
