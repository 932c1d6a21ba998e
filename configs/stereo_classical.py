# Semi-global matching, a water plane and an occupancy grid. It needs no training.
_base_ = "_base_/stereo.py"

model = dict(type="ClassicalStereo", segmenter=None)
input_width = 640  # as in the paper: a third of the original, or so
