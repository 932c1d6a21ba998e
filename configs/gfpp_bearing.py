# The model that we recommend: every echo along the bearing is scored.
_base_ = "centernet.py"

model = dict(bbox_head=dict(type="BearingHead", associator=dict(type="BearingAssociator")))
_base_.train_dataloader.dataset.pipeline[1].update(
    outage=0.05, lost=0.05, clutter=60, yaw_jitter=0.6, no_plane=0.1
)
