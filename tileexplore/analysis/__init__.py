"""What final Tile IR shows about a kernel: plain data for the explorer, and diagnostics."""
