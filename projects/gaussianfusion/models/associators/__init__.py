"""Associators: from proposals (B, K) and radar (B, N) to a depth for each proposal.

Each is the same code in training and testing, with fixed shapes, no Python loop over objects or
points, and no device synchronisation.
"""
