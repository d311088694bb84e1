"""A real single-node cluster in namespaces of its own, and a registry that wants a password."""

import base64
import contextlib
import hashlib
import json
import os
import secrets
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import bcrypt
import requests
import yaml

from rlmatrix.image.tars import Tar
from support import nvidia_stand_in
from support.place import Place
from support.project import ROOT, wait_until
from support.relay import Relay, free_port

PROGRAMS = "etcd kube-apiserver kube-scheduler kube-controller-manager kubelet containerd ctr docker-registry ip openssl".split()
NAMESPACE, NODE = "trials", "/api/v1/nodes/node"
PODS, JOBS = f"/api/v1/namespaces/{NAMESPACE}/pods", f"/apis/batch/v1/namespaces/{NAMESPACE}/jobs"
CGROUPS = Path("/sys/fs/cgroup")


def why_not():
    missing = [name for name in PROGRAMS if not shutil.which(name)]
    return f"needs {', '.join(missing)}" if missing else "needs root" if os.getuid() else None


class Administrator:
    def __init__(self, server, folder, token):
        self.server, self.folder, self._token = server, folder, token

    def __call__(self, method, path, body=None):
        headers = {"Authorization": f"Bearer {self._token}"}
        if method == "PATCH":
            headers["Content-Type"] = "application/merge-patch+json"
        reply = requests.request(
            method,
            self.server + path,
            json=body,
            headers=headers,
            verify=self.folder / "cert",
            timeout=30,
        )
        assert reply.ok, reply.text
        return reply.json()

    def has(self, path, condition=bool):
        try:
            return condition(self("GET", path))
        except (AssertionError, KeyError, requests.RequestException):
            return False


def _kubeconfig(folder, server, token):
    return json.dumps(
        {
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [
                {
                    "name": "c",
                    "cluster": {"server": server, "certificate-authority": f"{folder}/cert"},
                }
            ],
            "users": [{"name": "u", "user": {"token": token}}],
            # With a slash in it, as on EKS.
            "contexts": [{"name": "team/tests", "context": {"cluster": "c", "user": "u"}}],
            "current-context": "team/tests",
        }
    )


def _pause_image(folder):
    (folder / "pause.c").write_text(
        'void _start(void) { for (;;) __asm__ volatile("syscall" :: "a"(34) : "rcx", "r11"); }'
    )
    subprocess.run(["cc", "-static", "-nostdlib", "pause.c", "-o", "pause"], cwd=folder, check=True)
    layer = b"".join(Tar({"pause": folder / "pause"}))
    rootfs = {"type": "layers", "diff_ids": [f"sha256:{hashlib.sha256(layer).hexdigest()}"]}
    config = {
        "architecture": "amd64",
        "os": "linux",
        "config": {"Entrypoint": ["/pause"]},
        "rootfs": rootfs,
    }
    manifest = [
        {"Config": "config.json", "RepoTags": ["localhost/pause:1"], "Layers": ["layer.tar"]}
    ]
    members = {
        "layer.tar": layer,
        "config.json": json.dumps(config).encode(),
        "manifest.json": json.dumps(manifest).encode(),
    }
    (folder / "pause.tar").write_bytes(b"".join(Tar(members)))


@contextlib.contextmanager
def _own_cgroup(name):
    is_v2 = (CGROUPS / "cgroup.controllers").exists()
    groups = (
        [CGROUPS / name] if is_v2 else list({each.resolve() / name for each in CGROUPS.iterdir()})
    )
    try:
        for group in groups:
            group.mkdir()
            for setting in () if is_v2 else ("cpuset.cpus", "cpuset.mems"):
                if (group / setting).exists():
                    (group / setting).write_text((group.parent / setting).read_text())
        yield
    finally:
        for group in groups:
            for each, _, _ in os.walk(group, topdown=False):
                with contextlib.suppress(OSError):
                    os.rmdir(each)


@contextlib.contextmanager
def _registry(folder, port):
    """Yields the logins that Docker and the kubelet each need."""
    password = secrets.token_hex(8)
    (folder / "htpasswd").write_bytes(
        b"tests:" + bcrypt.hashpw(password.encode(), bcrypt.gensalt(4))
    )
    settings = {
        "version": 0.1,
        "storage": {"filesystem": {"rootdirectory": f"{folder}/blobs"}},
        "http": {"addr": f"127.0.0.1:{port}"},
        "auth": {"htpasswd": {"realm": "tests", "path": f"{folder}/htpasswd"}},
    }
    (folder / "registry.yaml").write_text(yaml.safe_dump(settings))
    login = base64.b64encode(f"tests:{password}".encode()).decode()
    with (
        (folder / "registry.log").open("w") as log,
        subprocess.Popen(
            ["docker-registry", "serve", folder / "registry.yaml"], stdout=log, stderr=log
        ) as server,
        Relay(str(folder / "registry"), ("127.0.0.1", port)),
    ):
        try:
            yield json.dumps({"auths": {f"127.0.0.1:{port}": {"auth": login}}})
        finally:
            server.terminate()


def _furnish(api, logins):
    """The namespace as the docs have it, and a node that looks as one with a GPU does."""
    restricted = {"pod-security.kubernetes.io/enforce": "restricted"}
    api("POST", "/api/v1/namespaces", {"metadata": {"name": NAMESPACE, "labels": restricted}})
    binding = {
        "apiVersion": "rbac.authorization.k8s.io/v1",
        "kind": "RoleBinding",
        "metadata": {"name": "rlmatrix"},
        "roleRef": {"kind": "Role", "name": "rlmatrix"},
        "subjects": [{"kind": "User", "name": "user"}],
    }
    for each in [*yaml.safe_load_all((ROOT / "deploy/kubernetes.yaml").read_text()), binding]:
        plural = each["kind"].lower().replace("policy", "policie") + "s"
        api("POST", f"/apis/{each['apiVersion']}/namespaces/{NAMESPACE}/{plural}", each)
    secret = {"type": "kubernetes.io/dockerconfigjson", "stringData": {".dockerconfigjson": logins}}
    api(
        "POST",
        f"/api/v1/namespaces/{NAMESPACE}/secrets",
        {"metadata": {"name": "logins"}, **secret},
    )
    api(
        "POST",
        "/apis/node.k8s.io/v1/runtimeclasses",
        {"metadata": {"name": "nvidia"}, "handler": "nvidia"},
    )

    wait_until(lambda: api.has(NODE, lambda node: not node["spec"].get("taints")))
    version = dict(
        zip(("major", "minor", "revision"), nvidia_stand_in.DRIVER.split("."), strict=True),
        full=nvidia_stand_in.DRIVER,
    )
    labels = {f"nvidia.com/cuda.driver-version.{name}": part for name, part in version.items()}
    labels["nvidia.com/gpu.product"] = nvidia_stand_in.GPU.replace(" ", "-")
    api("PATCH", NODE, {"metadata": {"labels": labels}})
    api("PATCH", f"{NODE}/status", {"status": {"capacity": {"nvidia.com/gpu": "1"}}})
    wait_until(
        lambda: api.has(NODE, lambda node: node["status"]["allocatable"]["nvidia.com/gpu"] == "1")
    )
    wait_until(lambda: api.has(f"/api/v1/namespaces/{NAMESPACE}/serviceaccounts/default"))


@contextlib.contextmanager
def running():
    with contextlib.ExitStack() as cleanup:
        folder = Path(cleanup.enter_context(tempfile.TemporaryDirectory(prefix="rlmatrix-test-")))
        subprocess.run(
            "openssl req -x509 -newkey rsa:2048 -nodes -keyout key -out cert -days 2 "
            "-subj /O=system:masters/CN=tests -addext subjectAltName=IP:127.0.0.1".split(),
            cwd=folder,
            check=True,
            capture_output=True,
        )
        admin, user, port = secrets.token_hex(), secrets.token_hex(), free_port()
        (folder / "tokens").write_text(f"{admin},admin,1,system:masters\n{user},user,2\n")
        (folder / "inside").write_text(_kubeconfig(folder, "https://127.0.0.1:6443", admin))
        _pause_image(folder)
        nvidia_stand_in.install(folder, "runtime")
        logins = cleanup.enter_context(_registry(folder, port))
        (folder / "config.json").write_text(logins)
        cleanup.enter_context(_own_cgroup(folder.name))

        namespaces = "unshare --net --mount --pid --ipc --uts --mount-proc --kill-child".split()
        command = [
            *namespaces,
            sys.executable,
            Path(__file__).with_name("node.py"),
            folder,
            str(port),
        ]
        node = cleanup.enter_context(subprocess.Popen(command, stdin=subprocess.PIPE, bufsize=0))
        direct, relay = (
            cleanup.enter_context(Relay(("127.0.0.1", 0), str(folder / "api"))) for _ in range(2)
        )
        api = Administrator(f"https://127.0.0.1:{direct.address[1]}", folder, admin)
        wait_until(lambda: node.poll() is not None or api.has("/api/v1/namespaces/default"))
        node.stdin.write(b"\n")
        try:
            _furnish(api, logins)
        except AssertionError:
            for log in folder.glob("*.log"):
                print(log.name, log.read_text()[-3000:], sep="\n")
            raise

        (folder / "outside").write_text(
            _kubeconfig(folder, f"https://127.0.0.1:{relay.address[1]}", user)
        )
        env = {"KUBECONFIG": str(folder / "outside"), "DOCKER_CONFIG": str(folder)}
        settings = {
            "registry": f"127.0.0.1:{port}/rlmatrix",
            "pull_secret": "logins",
            "runtime_class": "nvidia",
            "max_jobs": 3,
        }
        yield Place("kubernetes", f"kubernetes://team/tests/{NAMESPACE}", env, settings, relay, api)
