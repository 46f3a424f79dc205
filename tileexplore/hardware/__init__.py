"""What the chips do: their limits, shared-memory banks and occupancy."""
