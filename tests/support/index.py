"""A package index on loopback, with tiny wheels that stand in for torch and TorchRL.

They take the whole pipeline through in seconds. Their versions are unknown to the catalog.
"""

import base64
import contextlib
import functools
import hashlib
import http.server
import importlib.metadata
import re
import threading
import uuid
import zipfile

LARGE = 60_000_000  # bytes of each torch 8, which makes it worth evicting
TORCH = """
import types
from torch import cuda
__version__ = {version!r}
version = types.SimpleNamespace(cuda={cuda!r})
def manual_seed(seed): pass
class arange:
    def __init__(self, count, device): self.values = list(range(count))
    def __mul__(self, factor): self.values = [v * factor for v in self.values]; return self
    def tolist(self): return self.values
"""
TORCH_CUDA = "def _lazy_call(function): pass\ndef device_count(): return 1\n"


def _digest(text):
    return base64.urlsafe_b64encode(hashlib.sha256(text.encode()).digest()).decode().rstrip("=")


def wheel(folder, name, version, files=None, requires=()):
    stem = f"{name.replace('-', '_')}-{version}"
    metadata = [f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}"]
    contents = {
        **(files or {f"{name.replace('-', '_')}/__init__.py": f"__version__ = {version!r}"}),
        f"{stem}.dist-info/METADATA": "\nRequires-Dist: ".join([*metadata, *requires]) + "\n",
        f"{stem}.dist-info/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
    }
    record = f"{stem}.dist-info/RECORD"
    lines = (f"{path},sha256={_digest(text)},\n" for path, text in contents.items())
    contents[record] = "".join([*lines, f"{record},,\n"])
    path = folder / name / f"{stem}-py3-none-any.whl"
    path.parent.mkdir(parents=True, exist_ok=True)
    with zipfile.ZipFile(path, "w") as archive:
        for member, text in contents.items():
            archive.writestr(zipfile.ZipInfo(member), text)
    link = f"{path.name.replace('+', '%2B')}#sha256={hashlib.sha256(path.read_bytes()).hexdigest()}"
    with (path.parent / "index.html").open("a") as page:
        page.write(f'<a href="{link}">{path.name}</a>\n')


def _torch(folder, version, cuda, padding=0, needs=("nvidia-cuda-runtime-cu12==12.6.1",)):
    files = {
        "torch/__init__.py": TORCH.format(version=version, cuda=cuda),
        "torch/cuda.py": TORCH_CUDA,
        # Unique, so that no image that an earlier run left in the engine has this layer.
        "torch/padding": uuid.uuid4().hex * (padding // 32),
    }
    wheel(folder, "torch", version, files, needs)


def _torchrl(folder, version, needs="torch", collectors=""):
    files = {
        "torchrl/__init__.py": f"__version__ = {version!r}",
        "torchrl/collectors.py": collectors,
    }
    wheel(folder, "torchrl", version, files, [needs, "tensordict"])


def add_nightly(root, day):
    """As PyTorch's has, it needs a triton that no other index has."""
    folder, triton = root / "whl/nightly/cu128", f"3.6.0+git{day:08}"
    wheel(folder, "triton", triton)
    _torch(folder, f"9.3.0.dev202601{day:02}+cu128", "12.8", needs=[f"triton=={triton}"])


def _real_pytest(folder):
    """This one's files."""
    names = ["pytest", "pluggy", "iniconfig", "packaging", "pygments"]
    for name in names:
        found = importlib.metadata.distribution(name)
        sources = (each for each in found.files if each.suffix == ".py" and each.parts[0] != "..")
        files = {str(each): each.read_text("utf-8") for each in sources}
        wheel(folder, name, found.version, files, names[1:] * (name == "pytest"))


def fill(root, large=True):
    simple = root / "simple"
    _torch(simple, "9.1.0", "12.6")
    _torch(simple, "9.2.0", "12.6")
    _torch(simple, "9.0.0", "11.8")  # not the variant that its metadata promises
    for version in ("8.0.0", "8.1.0", "8.2.0") if large else ():
        _torch(simple, version, "12.6", padding=LARGE)
    _torch(root / "whl/cu128", "9.1.0+cu128", "12.8")
    _torchrl(root / "whl/cu128", "9.1.0+cu128")  # must never be taken from here
    _torch(root / "whl/cu129", "9.1.0+cu129", "12.9")
    _torch(root / "whl/cpu", "9.1.0+cpu", None, needs=())
    for day in (1, 2):
        add_nightly(root, day)
    page = root / "whl/cu129/torch/index.html"
    page.write_text(re.sub(r"#sha256=\w+", "", page.read_text()))
    for patch in range(8):
        _torchrl(simple, f"9.1.{patch}")
    _torchrl(simple, "9.2.0", needs="torch>=9.2")
    _torchrl(simple, "9.0.0", collectors="raise ImportError('no such thing in tensordict')")
    for version in ("9.0.0", "9.1.0", "9.1.1", "9.2.0", "9.3.0"):
        wheel(simple, "tensordict", version)
    wheel(simple, "nvidia-cuda-runtime-cu12", "12.6.1")
    for name in ("trimesh", "rtree", "toy", "numpy", "setuptools", "wheel"):
        wheel(simple, name, "1.0")
    for version in ("1.25.2", "1.26.0", "1.26.4", "2.0.0", "2.1.0", "2.2.6"):
        wheel(simple, "numpy", version)
    _real_pytest(simple)
    wheel(simple, "greedy", "1.0", requires=["torch>=9.2"])


class _Handler(http.server.SimpleHTTPRequestHandler):
    def log_message(self, *_arguments):
        self.server.requests.append(self.path)

    def send_head(self):
        del self.headers["If-Modified-Since"]  # in whole seconds, which a test can beat
        return super().send_head()


@contextlib.contextmanager
def serving(handler):
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        server.requests, server.url = [], f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()


def serving_folder(root):
    return serving(functools.partial(_Handler, directory=root))
