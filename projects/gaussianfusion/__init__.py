"""3D obstacles from a ship's camera and marine radar.

Importing this package is cheap. `gaussianfusion.plugin` registers its parts with mmdet3d.
"""
