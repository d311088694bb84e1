"""The simulated GPU's arithmetic: CUDA operators replaced by their CPU twins.

Device memory is ordinary memory (see images/simgpu), so a CPU tensor can alias it. The replacements
go into torch's dispatcher, which every thread shares, autograd's included.
"""

import ctypes
import warnings

import torch

from rlmatrix_harness.simgpu import composites, kernels, library


def register() -> None:
    """Replace torch's CUDA kernels in this process."""
    library.start()
    # Refused any later, it would leave torch's allocator believing that a capture is under way.
    torch.cuda.CUDAGraph.capture_begin = lambda *_, **__: library.needs_a_gpu("CUDA graphs")
    # TorchScript would compile kernels of its own.
    torch._C._jit_override_can_fuse_on_gpu(False)  # noqa: FBT003
    aten = torch._C._dispatch_library("IMPL", "aten", "")
    # Never freed: that would bring back the real kernels while the interpreter exits.
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(aten))
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # "overriding a previously registered kernel"
        for name, key, kernel in (*kernels.replacements(), *composites.replacements()):
            aten.impl(name, key, kernel)
