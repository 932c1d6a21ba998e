_base_ = ["../gfpp_bearing.py", "../_base_/small.py"]

# A short run leaves the associator half taught at the heads' rate.
_base_.small.optim_wrapper.paramwise_cfg.custom_keys.associator = dict(lr_mult=2)
# Lays the settings of _base_/small.py over the full-size model.
globals().update(_base_.pop("small"))
