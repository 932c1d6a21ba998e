_base_ = ["../pretrain_2d.py", "../_base_/small.py"]

# Many small windows, most of them on an object.
_base_.small.train_window = (320, 128)
_base_.small.train_dataloader.batch_size = 8
_base_.small.train_cfg = dict(max_epochs=48, val_interval=12)
# Lays the settings of _base_/small.py over the full-size model.
globals().update(_base_.pop("small"))
custom_hooks = _base_.custom_hooks
