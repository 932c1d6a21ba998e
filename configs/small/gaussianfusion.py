# GaussianFusion: the mean of a frustum's echoes under a fixed Gaussian.
_base_ = "centerfusion.py"

model = dict(bbox_head=dict(associator=dict(type="GaussianAssociator", alpha=0.1)))
