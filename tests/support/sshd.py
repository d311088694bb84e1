"""OpenSSH's server on loopback, in front of a Docker engine of its own with a stand-in GPU."""

import contextlib
import os
import shutil
import subprocess

import docker

from support import nvidia_stand_in
from support.place import Place
from support.project import wait_until
from support.relay import Relay, free_port


def why_not():
    missing = [name for name in ("sshd", "ssh", "dockerd", "docker") if not shutil.which(name)]
    return f"needs {', '.join(missing)}" if missing else "needs root" if os.getuid() else None


@contextlib.contextmanager
def host():
    port = free_port()
    with (
        nvidia_stand_in.engine("hook") as folder,
        Relay(("127.0.0.1", 0), ("127.0.0.1", port)) as relay,
    ):
        for name in ("host_key", "user_key"):
            subprocess.run(
                ["ssh-keygen", "-qt", "ed25519", "-N", "", "-f", folder / name], check=True
            )
        (folder / "known_hosts").write_text(f"gpu-box {(folder / 'host_key.pub').read_text()}")
        (folder / "sshd_config").write_text(
            f"ListenAddress 127.0.0.1:{port}\nHostKey {folder}/host_key\nPidFile none\n"
            f"AuthorizedKeysFile {folder}/user_key.pub\nStrictModes no\nUsePAM yes\n"
            "PasswordAuthentication no\nKbdInteractiveAuthentication no\nAllowTcpForwarding no\n"
            f"SetEnv DOCKER_HOST=unix://{folder}/socket PATH={os.path.dirname(shutil.which('docker'))}:/usr/bin:/bin HOME={folder}\n"
        )
        (folder / "ssh_config").write_text(
            "Host gpu-box gpu-box-2\n HostKeyAlias gpu-box\n"
            f"Host *\n HostName 127.0.0.1\n Port {relay.address[1]}\n IdentityFile {folder}/user_key\n"
            f" IdentitiesOnly yes\n UserKnownHostsFile {folder}/known_hosts\n"
        )
        # ssh takes the user's configuration from the passwd entry's home, whatever HOME says.
        (folder / "bin").mkdir()
        (folder / "bin/ssh").write_text(
            f'#!/bin/sh\nexec {shutil.which("ssh")} -F {folder}/ssh_config "$@"\n'
        )
        (folder / "bin/ssh").chmod(0o755)
        os.makedirs("/run/sshd", exist_ok=True)
        log = folder / "sshd.log"
        log.touch()
        command = [shutil.which("sshd"), "-D", "-f", folder / "sshd_config", "-E", log]
        with (
            subprocess.Popen(command) as server,
            docker.APIClient(f"unix://{folder}/socket") as api,
        ):
            try:
                wait_until(lambda: "listening" in log.read_text(), 20)
                env = {"PATH": f"{folder}/bin:{os.environ['PATH']}"}
                yield Place("ssh", "ssh://gpu-box", env, relay=relay, api=api)
            finally:
                server.terminate()
