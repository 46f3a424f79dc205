"""Graph IR to Schedule, Tile and Thread IR. `pipeline.py` has the list that orders the passes."""
