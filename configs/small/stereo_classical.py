# The same: it has no weights to thin.
_base_ = "../stereo_classical.py"

test_dataloader = dict(num_workers=0)
