# What mmdet3d's own monocular models need of our data. They do not read the focal length, so
# every image is scaled to the training set's, with no zoom. They have no stages.
_base_ = ["data.py", "schedule.py", "runtime.py"]

_base_.train_dataloader.dataset.pipeline[2].zoom = (1, 1)
_base_.train_dataloader.dataset.pipeline[-1] = dict(type="PackStockFrame", skip_empty=True)
_base_.val_dataloader.dataset.pipeline[-1] = dict(type="PackStockFrame")
_base_.test_dataloader.dataset.pipeline[-1] = dict(type="PackStockFrame")
input_focal = "from_data"
custom_hooks = []

model = dict(
    data_preprocessor=dict(
        type="Det3DDataPreprocessor",
        mean=[123.675, 116.28, 103.53],
        std=[58.395, 57.12, 57.375],
        bgr_to_rgb=True,
        pad_size_divisor=32,
    ),
    bbox_head=dict(
        num_classes="from_data",
        bbox_code_size=7,
        pred_attrs=False,
        pred_velo=False,
        attr_branch=(),
        conv_bias=True,
    ),
)
