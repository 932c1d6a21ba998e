# The control for iwod.py, in the style of DSGN: a grid fixed to the camera, seen from above alone.
_base_ = "iwod.py"

model = dict(water_aligned=False, views=1)
