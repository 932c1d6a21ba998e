train_cfg = dict(type="EpochBasedTrainLoop", max_epochs=40, val_interval=1)
val_cfg = dict(type="ValLoop")
test_cfg = dict(type="TestLoop")

optim_wrapper = dict(
    type="OptimWrapper",
    optimizer=dict(type="AdamW", lr=2.5e-4, weight_decay=0.01, fused=True),
    clip_grad=dict(max_norm=35, foreach=True),
)
# Spans and stages are fractions of the run, so they follow max_epochs.
param_scheduler = [
    dict(type="LinearLR", start_factor=0.05, span=(0, 0.03)),
    dict(type="CosineAnnealingLR", eta_min_ratio=0.02, span=(0.7, 1)),
]
custom_hooks = [
    dict(
        type="StagedLossHook",
        patience=15,
        stages=[
            dict(
                until=0.125,
                freeze=True,
                weights=dict(heatmap=2, offset=2, box_size=1, lfa=1, default=0.1),
            ),
            dict(until=0.5, weights=dict(heatmap=1, offset=1, lfa=1, default=0.5)),
            dict(
                until=1,
                weights=dict(heatmap=0.5, offset=0.5, box_size=0.1, amodal=1, lfa=1, default=2),
            ),
        ],
    )
]
