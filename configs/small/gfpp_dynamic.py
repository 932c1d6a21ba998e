_base_ = ["../gfpp_dynamic.py", "../_base_/small.py"]

# Lays the settings of _base_/small.py over the full-size model.
globals().update(_base_.pop("small"))
