"""3D labels from 2D boxes, ranged by LiDAR, radar or the waterline."""
