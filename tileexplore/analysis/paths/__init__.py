"""Silence means fast: the `slow-path`, `pipeline` and `occupancy` diagnostics.

`accesses`, `dots`, `arithmetic` and `launches` search the final Tile IR for what is off its best path, and
take each reason from what the passes recorded. So a fallback that records nothing is still found. `ledger`
prices each miss with the time model, `waste` prices the other findings, and `rewrites` proposes fixes. It may
import `reports`, `time` and what those do.
"""
