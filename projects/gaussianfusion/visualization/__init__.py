"""Overlays, plots and pages. Nothing here needs a display."""
