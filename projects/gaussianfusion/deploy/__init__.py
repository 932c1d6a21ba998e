"""On board: one call from arrays to targets, ONNX, tracks, and output for chart plotters."""
