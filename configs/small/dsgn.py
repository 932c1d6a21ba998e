_base_ = "iwod.py"

model = dict(water_aligned=False, views=1)
