# What makes any model fit two CPU cores. The configs in small/ lay this over their full-size
# twin. mmengine refuses two bases with the same keys, hence the one name.
small = dict(
    model=dict(
        backbone=dict(name="mobilenetv4_conv_small.e2400_r224_in1k"),
        neck=dict(type="SumPyramid", out_channels=48),
        bbox_head=dict(in_channels=48, hidden=96, heatmap_hidden=32),
    ),
    train_dataloader=dict(
        batch_size=4,
        num_workers=0,
        dataset=dict(
            pipeline=[
                dict(type="LoadFrame", width=1024),
                dict(type="ShiftWindow", size=(640, 192)),
                dict(type="MirrorFrame"),
                dict(type="JitterColour"),
                dict(type="PackFrame"),
            ]
        ),
    ),
    train_cfg=dict(max_epochs=24, val_interval=4),
    optim_wrapper=dict(optimizer=dict(lr=1.5e-3)),
    param_scheduler=[
        dict(type="LinearLR", start_factor=0.05, span=(0, 0.03)),
        dict(type="CosineAnnealingLR", eta_min_ratio=0.01, span=(0.3, 1)),
    ],
)
