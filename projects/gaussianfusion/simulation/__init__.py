"""A seeded harbour, written in Pohang's raw format with true labels.

Published figures compare models on this harbour. A change to what it draws makes them stale.
"""
