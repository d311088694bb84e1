"""Usage: node.py FOLDER REGISTRY_PORT. The first process of a cluster's own namespaces.

It starts Kubernetes there, and takes all of it along when its input closes.
"""

import json
import subprocess
import sys
import time
from pathlib import Path

from relay import Relay

ADDRESS, NAME = "10.99.0.1", "node"
# The kubelet sets these for the whole kernel unless it finds them so already.
SYSCTLS = {
    "vm/overcommit_memory": 1,
    "vm/panic_on_oom": 0,
    "kernel/panic": 10,
    "kernel/panic_on_oops": 1,
    "kernel/keys/root_maxkeys": 1000000,
    "kernel/keys/root_maxbytes": 25000000,
}


def call(command):
    subprocess.run(command.split(), check=True)


def isolate(folder):
    call("ip link set lo up")
    call("ip link add node type bridge")
    call(f"ip address add {ADDRESS}/24 dev node")
    call("ip link set node up")
    for place in ("/run", "/var/lib", "/var/log"):
        scratch = folder / place.replace("/", "_")
        scratch.mkdir()
        call(f"mount --bind {scratch} {place}")
    for name, value in SYSCTLS.items():
        (stand_in := folder / name.replace("/", "_")).write_text(f"{value}\n")
        if Path("/proc/sys", name).exists():
            call(f"mount --bind {stand_in} /proc/sys/{name}")
    call("mount --make-rshared /")


def configure(folder):
    network = {"type": "ptp", "ipam": {"type": "host-local", "subnet": "10.98.0.0/24"}}
    (folder / "cni").mkdir()
    (folder / "cni/pods.conflist").write_text(
        json.dumps({"cniVersion": "1.0.0", "name": "pods", "plugins": [network]})
    )
    cri = 'plugins."io.containerd.grpc.v1.cri"'
    (folder / "containerd.toml").write_text(f"""
        version = 2
        disabled_plugins = ["io.containerd.internal.v1.opt"]
        [{cri}]
        sandbox_image = "localhost/pause:1"
        restrict_oom_score_adj = true
        cni = {{bin_dir = "/usr/lib/cni", conf_dir = "{folder}/cni"}}
        [{cri}.containerd.runtimes]
        runc = {{runtime_type = "io.containerd.runc.v2"}}
        nvidia = {{runtime_type = "io.containerd.runc.v2", options = {{BinaryName = "{folder}/runtime"}}}}
    """)
    kubelet = {
        "apiVersion": "kubelet.config.k8s.io/v1beta1",
        "kind": "KubeletConfiguration",
        "containerRuntimeEndpoint": "unix:///run/containerd/containerd.sock",
        "cgroupDriver": "cgroupfs",
        "cgroupRoot": f"/{folder.name}",
        "failCgroupV1": False,
        "failSwapOn": False,
        "oomScoreAdj": 0,
        "resolvConf": "",
        "makeIPTablesUtilChains": False,
        "authentication": {"x509": {"clientCAFile": f"{folder}/cert"}},
        "evictionHard": {"memory.available": "100Mi"},
        "imageGCHighThresholdPercent": 100,
        "nodeStatusUpdateFrequency": "2s",
    }
    (folder / "kubelet.json").write_text(json.dumps(kubelet))


def start(folder, command):
    program, *arguments = command.split()
    with (folder / f"{program}.log").open("w") as log:
        # As under a service manager: on a busy machine, one may give up waiting for another.
        again = ["sh", "-c", 'while :; do "$@"; sleep 1; done', "-", program, *arguments]
        subprocess.Popen(again, stdin=subprocess.DEVNULL, stdout=log, stderr=log)


def main(folder, registry_port):
    isolate(folder)
    configure(folder)
    cert, key, config = folder / "cert", folder / "key", f"--kubeconfig={folder}/inside"
    start(folder, "etcd --data-dir=/var/lib/etcd")
    start(folder, f"containerd --config={folder}/containerd.toml")
    start(
        folder,
        f"kube-apiserver --etcd-servers=http://127.0.0.1:2379 --advertise-address={ADDRESS} "
        f"--bind-address=127.0.0.1 --tls-cert-file={cert} --tls-private-key-file={key} "
        f"--token-auth-file={folder}/tokens --authorization-mode=RBAC "
        f"--service-account-key-file={cert} --service-account-signing-key-file={key} "
        "--service-account-issuer=tests --service-cluster-ip-range=10.97.0.0/24 "
        f"--kubelet-client-certificate={cert} --kubelet-client-key={key} "
        "--kubelet-preferred-address-types=InternalIP",
    )
    while subprocess.run(
        ["ctr", "-n", "k8s.io", "images", "import", folder / "pause.tar"]
    ).returncode:
        time.sleep(0.5)
    with (
        Relay(str(folder / "api"), ("127.0.0.1", 6443)),
        Relay(("127.0.0.1", registry_port), str(folder / "registry")),
    ):
        sys.stdin.readline()  # sent once the API server is ready
        alone = f"{config} --leader-elect=false --secure-port=0"
        start(folder, f"kube-scheduler {alone}")
        start(
            folder,
            f"kube-controller-manager {alone} --root-ca-file={cert} --flex-volume-plugin-dir=/run/flex",
        )
        start(
            folder,
            f"kubelet {config} --config={folder}/kubelet.json --hostname-override={NAME} "
            f"--node-ip={ADDRESS} --volume-plugin-dir=/run/flex",
        )
        sys.stdin.read()


if __name__ == "__main__":
    main(Path(sys.argv[1]), int(sys.argv[2]))
