# The model that we recommend: every echo along the bearing is scored, starting from the ranger.
_base_ = ["centernet.py", "_base_/faults.py"]

model = dict(
    bbox_head=dict(type="BearingHead", associator=dict(type="RangerAssociator"), motion=True)
)
_base_.train_dataloader.dataset.pipeline[1] = _base_.pop("faults")
