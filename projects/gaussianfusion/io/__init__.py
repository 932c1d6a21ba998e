"""Files that we read and write. Nothing here imports torch."""
