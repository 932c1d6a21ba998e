_base_ = "../water_segmenter.py"

model = dict(
    backbone=dict(name="mobilenetv4_conv_small.e2400_r224_in1k"), widths=[32, 24, 16, 8, 8]
)
input_width = 320
train_dataloader = val_dataloader = test_dataloader = dict(num_workers=0)
train_cfg = dict(max_epochs=4, val_interval=2)
optim_wrapper = dict(optimizer=dict(lr=2e-3))
