"""Matching and metrics. Only `metric`, the shell that mmengine calls, imports torch."""
