"""Frames, poses, projection, boxes and the water plane, in NumPy.

The camera frame is x right, y down, z forward, in metres. "Depth" is z, not slant range.
Pixel (0, 0) is the centre of the top left pixel. Angles are radians unless a name says degrees.
"""
