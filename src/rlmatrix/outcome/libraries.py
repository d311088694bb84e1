"""Tells whose native library failed to load: the stack's or the host's, or else the user's."""

import re
from collections.abc import Sequence

_STACK_FOLDER = re.compile(
    r"(^|[/\\])(torch|torchrl|torchvision|torchaudio|functorch|tensordict|numpy|nvidia|triton)[/\\]"
)
_INSTALLED = re.compile(r".*-packages[/\\]")
_NVIDIA_LIBRARY = re.compile(
    r"lib(cuda|cudart|cudnn\w*|cublas(Lt)?|cufft|cufile|cupti|curand|cusolver|cusparse(Lt)?|nccl"
    r"|nvidia-[\w-]+|nvrtc[\w-]*|nvJitLink|nvToolsExt|nvshmem\w*)\.so"
)
_TORCH_LIBRARY = re.compile(r"lib(torch(_\w+)?|c10(_cuda)?|shm)\.|_torchrl\.")
# The library that needs something, where the message names one, and else the one that is missing.
_SUBJECTS = (
    re.compile(r"required by (\S+?)\)"),
    re.compile(r"Referenced from: (?:<\S+> )?(\S+)"),
    re.compile(r"([^\s'\"(]+): (?:undefined symbol|cannot open shared object|version `)"),
)
_ONLY_LOADS = re.compile(r"<frozen |[/\\](importlib|ctypes)[/\\]")
# These come from torch itself, whoever called it.
_TORCH_MESSAGE = re.compile(
    r"Numpy is not available|cuDNN version|operator torchvision::|CUDNN_STATUS"
)


def is_of_the_stack(message: str, files: Sequence[str] = ()) -> bool:
    """Return whether a loader's complaint is about the stack or the host.

    `files` are those of the traceback, the innermost last.
    """
    if _TORCH_MESSAGE.search(message):
        return True
    subject = _subject_of(message)
    folder, _, name = subject.rpartition("/")
    if _NVIDIA_LIBRARY.match(name):
        return True
    if folder:
        return _lies_in_the_stack(subject) or bool(_TORCH_LIBRARY.match(name))
    importers = [path for path in files if not _ONLY_LOADS.search(path)]
    if importers:
        return _lies_in_the_stack(importers[-1])
    return not name or bool(_TORCH_LIBRARY.match(name))


def _subject_of(message: str) -> str:
    for pattern in _SUBJECTS:
        match = pattern.search(message)
        if match:
            return match[1]
    return ""


def _lies_in_the_stack(path: str) -> bool:
    installed = _INSTALLED.match(path)
    if installed:
        return bool(_STACK_FOLDER.match(path[installed.end() :]))
    return bool(_STACK_FOLDER.search(path))
