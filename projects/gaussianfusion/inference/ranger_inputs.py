"""How a guess of depth, or the lack of one, is told to the ranger's network."""

UNKNOWN_HEIGHT = 6.0
"""Metres, from which an object's depth is first guessed if nothing is known of it."""
UNKNOWN_SPREAD = 1.0
"""The deviation in log depth that marks such a guess."""
GUESS_SPREADS = 0.05, 0.4
"""The deviations in log depth between which the ranger has learnt to weigh a real guess."""
