_base_ = ["../gfpp_bearing.py", "../_base_/small.py"]

# At the heads' rate the associator forgets what the ranger has learnt.
_base_.small.optim_wrapper.paramwise_cfg.custom_keys.associator = dict(lr_mult=0.25)
# Lays the settings of _base_/small.py over the full-size model.
globals().update(_base_.pop("small"))
