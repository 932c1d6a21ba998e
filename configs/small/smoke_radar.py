# smoke.py as it was trained, with radar ranging added.
_base_ = ["smoke.py", "../_base_/ranging.py"]

globals().update(_base_.pop("ranging"))
model = dict(
    _delete_=True,
    type="RadarRanging",
    detector=_base_.model,
    associator=dict(type="RangerAssociator"),
    checkpoint="work_dirs/small_smoke/best.pth",
)
