# smoke.py as it was trained, with radar ranging added.
_base_ = ["smoke.py", "_base_/ranging.py"]

model = dict(
    _delete_=True,
    type="RadarRanging",
    detector=_base_.model,
    associator=dict(type="RangerAssociator"),
    checkpoint="work_dirs/smoke/best.pth",
)
train_window = None
train_faults = _base_.pop("usual_faults")
train_dataloader = dict(batch_size=4, dataset=dict(pipeline=_base_.pop("ranging_pipeline")))
train_cfg = dict(max_epochs=12, val_interval=12)
optim_wrapper = dict(optimizer=dict(lr=3e-3))
param_scheduler = [dict(type="CosineAnnealingLR", eta_min_ratio=0.01, span=(0.1, 1))]
