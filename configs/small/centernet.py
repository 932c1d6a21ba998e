_base_ = ["../centernet.py", "../_base_/small.py"]

globals().update(_base_.pop("small"))
