"""Tells whose native library failed to load: the stack's or the host's, or else the user's."""

import re
from collections.abc import Sequence

_STACK_FOLDER = re.compile(
    r"(^|[/\\])(torch|torchrl|torchvision|torchaudio|functorch|tensordict|numpy|nvidia|triton)[/\\]"
)
_INSTALLED = re.compile(r".*-packages[/\\]")
_NVIDIAS = re.compile(
    r"lib(cuda|cudart|cudnn\w*|cublas(Lt)?|cufft|cufile|cupti|curand|cusolver|cusparse(Lt)?|nccl"
    r"|nvidia-[\w-]+|nvrtc[\w-]*|nvJitLink|nvToolsExt|nvshmem\w*)\.so"
)
_TORCHS = re.compile(r"lib(torch(_\w+)?|c10(_cuda)?|shm)\.|_torchrl\.")
# The library that needs something, where the message names one, and else the one that is missing.
_SUBJECTS = (
    re.compile(r"required by (\S+?)\)"),
    re.compile(r"Referenced from: (?:<\S+> )?(\S+)"),
    re.compile(r"([^\s'\"(]+): (?:undefined symbol|cannot open shared object|version `)"),
)
_ONLY_LOADS = re.compile(r"<frozen |[/\\](importlib|ctypes)[/\\]")
# These come from torch itself, whoever called it.
_TORCHS_OWN = re.compile(
    r"Numpy is not available|cuDNN version|operator torchvision::|CUDNN_STATUS"
)


def is_of_the_stack(message: str, files: Sequence[str] = ()) -> bool:
    """Whether a loader's complaint is about the stack or the host. `files` are those of the
    traceback, the innermost last."""
    if _TORCHS_OWN.search(message):
        return True
    subject = next((found[1] for each in _SUBJECTS if (found := each.search(message))), "")
    folder, _, name = subject.rpartition("/")
    if _NVIDIAS.match(name):
        return True
    if folder:
        return _lies_in_the_stack(subject) or bool(_TORCHS.match(name))
    importers = [path for path in files if not _ONLY_LOADS.search(path)]
    if importers:
        return _lies_in_the_stack(importers[-1])
    return not name or bool(_TORCHS.match(name))


def _lies_in_the_stack(path: str) -> bool:
    if installed := _INSTALLED.match(path):
        return bool(_STACK_FOLDER.match(path[installed.end() :]))
    return bool(_STACK_FOLDER.search(path))
