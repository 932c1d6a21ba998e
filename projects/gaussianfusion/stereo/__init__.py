"""Stereo on water: the water surface, a classical detector and a network."""
