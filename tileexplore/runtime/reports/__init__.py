"""What users read of a compilation: listings, resources, verified fixes, and a check of each stage.

`doctor` reports on the machine. It imports `analysis`, `sim` and the rest of `runtime`, and no view.
"""
