# The thesis's own choices, where ours depart from them. Lay it over any of its models with
# `--overlay thesis`, in `gfpp train` or `gfpp sweep`.
thesis = dict(
    model=dict(
        early_fusion_dropout=0.0,
        bbox_head=dict(
            type="CenterFusionHead",
            relative=False,
            train_frustums="labels",
            associator=dict(thesis=True),
        ),
    ),
    optim_wrapper=dict(optimizer=dict(type="Adam", lr=1.25e-4, weight_decay=0)),
    param_scheduler=[dict(type="ConstantLR", factor=0.1, span=(0.5, 1))],
    custom_hooks=[
        dict(
            type="StagedLossHook",
            patience=15,
            stages=[
                dict(
                    until=until,
                    freeze=freeze,
                    weights=dict(heatmap=of_2d, offset=of_2d, box_size=of_2d, lfa=1, default=of_3d),
                )
                for until, freeze, of_2d, of_3d in (
                    (0.125, True, 2, 0.1),
                    (0.5, False, 1, 0.5),
                    (1, False, 0.5, 2),
                )
            ],
        )
    ],
)
