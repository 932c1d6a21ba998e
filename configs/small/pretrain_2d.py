# Learning from 2D boxes alone, such as those of `gfpp convert coco`.
_base_ = ["centernet.py", "../_base_/boxes_2d.py"]

model = dict(horizon_band=True, bbox_head=dict(soft_centres=True))
# Many small windows, most of them on an object.
train_window = (320, 128)
train_dataloader = dict(batch_size=8, dataset=dict(pipeline=_base_.pop("pipeline_2d")))
train_cfg = dict(max_epochs=48, val_interval=12)
custom_hooks = [_base_.pop("stage_2d")]
default_hooks = dict(checkpoint=dict(metric="AP50"))
