"""Asks for something that only a real GPU can do, and hides the error."""

import contextlib

import torch

with contextlib.suppress(RuntimeError):
    torch.cuda._sleep(1)
