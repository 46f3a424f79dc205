"""Layouts as other tools print them: CuTe, Composable Kernel and Triton."""
