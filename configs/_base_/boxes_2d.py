# Training on 2D boxes alone, for a few small objects on much empty water.
pipeline_2d = [
    dict(type="LoadFrame"),
    dict(type="PasteCopies"),
    dict(type="ShiftWindow", zoom=(0.75, 1.35), about_objects=0.75),
    dict(type="MirrorFrame"),
    dict(type="AddDecoys"),
    dict(type="JitterColour", amount=0.5, gamma=0.35),
    dict(type="PackFrame"),
]
# Labels with 3D boxes train nothing more.
stage_2d = dict(
    type="StagedLossHook",
    patience=5,
    stages=[dict(until=1, weights=dict(heatmap=2, offset=1, box_size=0.5, default=0))],
)
