"""Launches a kernel in this process and then, while that context lives, in a second."""

import subprocess
import sys

import torch

for device in range(max(1, torch.cuda.device_count())):
    doubled = (torch.arange(4, device=f"cuda:{device}") * 2).tolist()
    if doubled != [0, 2, 4, 6]:
        raise ArithmeticError(f"a kernel doubled [0, 1, 2, 3] to {doubled}")
if "--second" not in sys.argv:
    subprocess.run([sys.executable, "-m", __spec__.name, "--second"], check=True)
