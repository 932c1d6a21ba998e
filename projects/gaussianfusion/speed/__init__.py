"""What `gfpp benchmark` times, and the plain baseline that it is timed against."""
