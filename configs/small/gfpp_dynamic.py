_base_ = ["../gfpp_dynamic.py", "../_base_/small.py"]

globals().update(_base_.pop("small"))
