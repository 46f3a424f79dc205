"""Pictures of layouts and kernels. Python builds plain data, and the modules in static/ draw it."""
