"""Data seen through layouts, on the host: buffers, tensor views, distributed tensors and tile windows.

It builds on `layout.descriptors` and `layout.distributions`.
"""
