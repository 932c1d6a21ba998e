# MaritimeRunner passes these on to the datasets, their transforms and the metrics.
data_root = "data/pohang"
test_split = "val"
# Images are scaled to this width; their height follows.
input_width = 1024
# Instead, scale each image to this focal length in pixels, for a model that does not read it.
input_focal = None
# Test at this width, and not at the one that the checkpoint was trained at.
test_width = None
# Train on a (width, height) window of that image, or on all of it.
train_window = None
# Keep decoded images in the work folder while training: 1.7 MB a frame at 1024 x 544.
cache_images = True
# Arguments of `RadarFaults`, such as outage=1, for training and for `gfpp test`.
train_faults = dict()
test_faults = dict()
# The share of training frames whose image is blacked out.
black_in = 0.0

train_dataloader = dict(
    batch_size=8,
    num_workers=8,
    sampler=dict(type="DefaultSampler", shuffle=True),
    dataset=dict(
        type="MaritimeDataset",
        pipeline=[
            dict(type="LoadFrame"),
            dict(type="RadarFaults"),
            dict(type="ShiftWindow", zoom=(0.75, 1.35)),
            dict(type="MirrorFrame"),
            dict(type="JitterColour", amount=0.5, gamma=0.35),
            dict(type="BlackIn"),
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
        pipeline=[dict(type="LoadFrame"), dict(type="RadarFaults"), dict(type="PackFrame")],
    ),
)
test_dataloader = val_dataloader
val_evaluator = dict(type="MaritimeMetric")
test_evaluator = dict(type="MaritimeMetric")
