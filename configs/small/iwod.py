# Thin layers on the rows about the horizon. docs/stereo.md says what a short run needs besides.
_base_ = "../iwod.py"

model = dict(
    features=dict(
        stem=8,
        stages=[(1, 16, 2, 1), (1, 32, 2, 1), (1, 32, 1, 2)],
        pools=[4],
        hidden=32,
        matching=4,
        semantic=7,
    ),
    depths=dict(planes=20, logarithmic=True),
    grid=[(-105, 105, 1.5), (-3, 1, 1.0), (24, 248, 2.0)],
    width=8,
    view_width=16,
    head=dict(width=16, threshold=0.05, per_object=True, unit=4.0),
    band=(48, 112),
    mismatch=True,
    save_memory=False,
    loss_weights={"depth": 0.05, "focal": 2, "centreness": 0.3, "centre": 0.1},
)
input_width = 1024
# Under a batch of 2, torch takes a 3D convolution that is several times slower on a CPU.
train_dataloader = dict(batch_size=2, num_workers=0)
val_dataloader = test_dataloader = dict(num_workers=0)
train_cfg = dict(max_epochs=8, val_interval=2)
optim_wrapper = dict(optimizer=dict(lr=3e-3, weight_decay=0.01))
param_scheduler = [
    dict(type="LinearLR", start_factor=0.05, span=(0, 0.03)),
    dict(type="CosineAnnealingLR", eta_min_ratio=0.01, span=(0.3, 1)),
]
