# What goes wrong with a radar, for an associator to train against.
usual_faults = dict(outage=0.05, lost=0.01, clutter=60, yaw_jitter=0.6, no_plane=0.1)
