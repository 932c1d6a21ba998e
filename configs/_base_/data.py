# MaritimeRunner passes these on to the datasets and the metrics.
data_root = "data/pohang"
test_split = "val"
# Keep decoded images in the work folder while training: 1.7 MB a frame at 1024 x 544.
cache_images = True

train_dataloader = dict(
    batch_size=8,
    num_workers=8,
    sampler=dict(type="DefaultSampler", shuffle=True),
    dataset=dict(
        type="MaritimeDataset",
        pipeline=[
            dict(type="LoadFrame", width=1024),
            dict(type="ShiftWindow"),
            dict(type="MirrorFrame"),
            dict(type="JitterColour"),
            dict(type="PackFrame"),
        ],
    ),
)
val_dataloader = dict(
    batch_size=1,
    num_workers=2,
    sampler=dict(type="DefaultSampler", shuffle=False),
    dataset=dict(
        type="MaritimeDataset",
        test_mode=True,
        pipeline=[dict(type="LoadFrame", width=1024), dict(type="PackFrame")],
    ),
)
test_dataloader = val_dataloader
val_evaluator = dict(type="MaritimeMetric")
test_evaluator = dict(type="MaritimeMetric")
