# Learning from 2D boxes alone, such as those of `gfpp convert coco`.
_base_ = ["centernet.py", "_base_/boxes_2d.py"]

model = dict(horizon_band=True, bbox_head=dict(soft_centres=True))
# The band and the coarse view differ in size, so both are cut to one window.
train_window = (1024, 320)
train_dataloader = dict(dataset=dict(pipeline=_base_.pop("pipeline_2d")))
custom_hooks = [_base_.pop("stage_2d")]
default_hooks = dict(checkpoint=dict(metric="AP50"))
