"""The kernel object: its arguments, compilations, cache and launches."""
