"""What a new GPU host has: Docker with containerd's image store and CDI."""

import json

import docker
import pytest

from rlmatrix.image.archive import Blob
from rlmatrix.image.builder import ImageBuilder
from support import dockerd, index, nvidia_stand_in
from support.nvidia_stand_in import DRIVER, GPU, UUID
from support.project import Project
from support.relay import Relay

pytestmark = [pytest.mark.stack, pytest.mark.extended, pytest.mark.xdist_group("current-docker")]
MATRIX = """
include: [{torch: 2.3.1, torchrl: 0.4.0}]
defaults: {trials: 1}
scenarios:
  cpu-fanout: {with: {collectors: 1, workers: 1, room: 2}}
  child-cuda: {with: {workers: 1}}
"""


@pytest.fixture(scope="module")
def folder(skip_without):
    skip_without(dockerd.why_not())
    with dockerd.new_folder() as folder:
        runtime = nvidia_stand_in.install(folder, "runtime")
        with dockerd.current(folder, runtimes={"nvidia": {"path": str(runtime)}}):
            yield folder


def test_the_store_is_sent_only_the_layers_that_it_lacks(folder, project):
    def build(torchrl):
        project.write("matrix.yaml", f"axes: {{torch: 8.0.0, cuda: cu126, torchrl: {torchrl}}}")
        before = relay.bytes_sent
        image = project.run("build", "--engine=docker").stdout.split(": ")[1].strip()
        return image, relay.bytes_sent - before

    with (
        Relay(f"{folder}/counted", f"{folder}/socket") as relay,
        docker.APIClient(f"unix://{folder}/socket") as api,
    ):
        assert "io.containerd.snapshotter" in str(api.info()["DriverStatus"])
        project.env["DOCKER_HOST"] = f"unix://{relay.address}"
        (first, whole), (second, added) = build("9.1.0"), build("9.1.1")
        sizes = json.loads(api.inspect_image(first)["Config"]["Labels"]["rlmatrix.layers"])
        assert index.LARGE < whole < 1.05 * sum(sizes.values())  # each layer went once
        assert added < 2_000_000  # a tiny wheel, and the harness that checks it

        # The second image keeps what it was never sent.
        api.remove_image(first)
        assert sum(map(len, api.get_image(second))) > sum(sizes.values())
        project.write("job.py", "import torchrl; print(torchrl.__version__)")
        project.run("run", "job.py", "--engine=docker", "--gpu=simulated", "--trials=1")
        assert project.evidence()[0]["output"] == "9.1.1\n"


def test_a_store_that_has_lost_a_layer_is_sent_them_all(folder, project, cli, monkeypatch):
    for name, value in {**project.env, "DOCKER_HOST": f"unix://{folder}/socket"}.items():
        monkeypatch.setenv(name, value)
    monkeypatch.setattr(ImageBuilder, "_present", lambda *_: [Blob(f"sha256:{'0' * 64}", 1024)])
    monkeypatch.chdir(project.folder)
    assert "sending them all" in cli("build", "--engine=docker", "--require-complete").err


@pytest.mark.torch
@pytest.mark.parametrize("method", ["CDI", "nvidia runtime"])
def test_built_in_scenarios_get_their_verdicts_and_are_not_published(folder, tmp_path, method):
    nvidia_stand_in.let_compute(folder)
    specification = nvidia_stand_in.offer_by_cdi(folder)  # which wins, where there are both
    if method != "CDI":
        specification.unlink()
    (requests := folder / "requests").write_text("")
    project = Project(tmp_path, DOCKER_HOST=f"unix://{folder}/socket")
    project.write("matrix.yaml", MATRIX)

    said = project.run("run", "--gpu=real", "--engine=docker", "--publish").stderr

    cells = project.by("scenario")
    assert {name: cell["outcomes"] for name, cell in cells.items()} == {
        "cpu-fanout": {"gpu-oom": 1},
        "child-cuda": {"pass": 1},
    }
    assert {(each["driver"], each["gpu"]) for each in cells.values()} == {
        (DRIVER, f"{GPU} (kernels replaced)")
    }
    # Two probes, the preflight, and two trials that each look for other work first.
    through_the_runtime = [] if method == "CDI" else ["all", *[UUID] * 6]
    assert [line.split()[0] for line in requests.read_text().splitlines()] == through_the_runtime
    assert "not publishing 2 cells" in said
    assert [each.name for each in (tmp_path / "results").iterdir()] == ["local"]
