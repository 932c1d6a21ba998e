# The stereo network at the paper's size, which is StereoNetwork's defaults.
_base_ = "_base_/stereo.py"

model = dict(type="StereoNetwork", save_memory=True, segmenter=None)
input_width = 960
train_dataloader = dict(batch_size=1)
train_cfg = dict(max_epochs=100)
optim_wrapper = dict(optimizer=dict(lr=3e-4, weight_decay=0.1), clip_grad=dict(max_norm=5))
custom_hooks = [dict(type="EarlyStopHook", patience=20)]
