"""Marine radar: images to points, motion compensation, and point cloud files."""
