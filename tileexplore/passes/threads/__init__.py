"""Tile IR to Thread IR: tiles become arrays of registers, and windows become byte addresses."""
