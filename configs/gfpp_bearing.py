# The model that we recommend: every echo along the bearing is scored, starting from the ranger.
_base_ = ["centernet.py", "_base_/faults.py"]

model = dict(
    horizon_band=True,
    bbox_head=dict(
        type="BearingHead",
        associator=dict(type="RangerAssociator"),
        motion=True,
        least_rival_score=0.1,
    ),
)
# The band and the coarse view differ in size, so both are cut to one window.
train_window = (1024, 320)
train_faults = _base_.pop("usual_faults")
