# fcos3d.py as it was trained, with radar ranging added.
_base_ = ["fcos3d.py", "../_base_/ranging.py"]

globals().update(_base_.pop("ranging"))
model = dict(
    _delete_=True,
    type="RadarRanging",
    detector=_base_.model,
    associator=dict(type="RangerAssociator"),
    checkpoint="work_dirs/small_fcos3d/best.pth",
)
