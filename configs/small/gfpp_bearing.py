# The model that we recommend: every echo along the bearing is scored, starting from the ranger.
_base_ = ["centernet.py", "../_base_/faults.py"]

model = dict(
    horizon_band=True,
    bbox_head=dict(
        type="BearingHead",
        associator=dict(type="RangerAssociator"),
        motion=True,
        least_rival_score=0.1,
    ),
)
train_faults = _base_.pop("usual_faults")
# At the heads' rate the associator forgets what the ranger has learnt.
optim_wrapper = dict(paramwise_cfg=dict(custom_keys=dict(associator=dict(lr_mult=0.25))))
