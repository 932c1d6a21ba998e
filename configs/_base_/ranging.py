# Training only the associator, around a frozen stock model. Lay it over that model's config.
_base_ = "faults.py"

ranging = dict(
    train_window=None,
    train_dataloader=dict(
        batch_size=4,
        dataset=dict(
            pipeline=[
                dict(type="LoadFrame"),
                _base_.pop("faults"),
                dict(type="MirrorFrame"),
                dict(type="PackStockFrame", skip_empty=True),
            ]
        ),
    ),
    train_cfg=dict(max_epochs=12, val_interval=12),
    optim_wrapper=dict(optimizer=dict(lr=3e-3)),
    param_scheduler=[dict(type="CosineAnnealingLR", eta_min_ratio=0.01, span=(0.1, 1))],
)
