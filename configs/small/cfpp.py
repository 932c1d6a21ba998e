_base_ = ["../cfpp.py", "../_base_/small.py"]

# Lays the settings of _base_/small.py over the full-size model.
globals().update(_base_.pop("small"))
model["bbox_head"]["associator"] = dict(features=48)  # noqa: F821
