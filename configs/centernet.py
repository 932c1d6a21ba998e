# The camera alone: the control, and the base of every other model.
_base_ = [
    "_base_/centernet_dla34.py",
    "_base_/data.py",
    "_base_/schedule.py",
    "_base_/runtime.py",
]
