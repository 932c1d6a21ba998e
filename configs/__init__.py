"""Configs, installed with the package so that commands can take them by name."""
