"""Blocks that work together: multicast and split-K in a cluster, and signals and collectives across a mesh.

Some plan on Schedule IR, and the rest expand those plans on Tile IR. It imports the other phases' helpers.
"""
