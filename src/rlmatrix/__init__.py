"""Tabulates which torch, CUDA, torchrl, Python and driver a TorchRL failure happens on."""
