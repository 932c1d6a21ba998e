# Training only the associator, around a frozen stock model.
_base_ = "faults.py"

ranging_pipeline = [
    dict(type="LoadFrame"),
    dict(type="RadarFaults"),
    dict(type="MirrorFrame"),
    dict(type="PackStockFrame", skip_empty=True),
]
