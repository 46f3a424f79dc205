"""The tabs of a Triton, CUDA or PTX kernel that no `Explorable` gives: `layouts` and `registers`."""
