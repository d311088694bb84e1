"""What every kind of host does, the fake one included."""

import os

import pytest

from rlmatrix.hosts.capacity import Need
from rlmatrix.hosts.opening import open_host
from rlmatrix.hosts.simgpu import GPU_NAME
from rlmatrix.lock.obtain import obtain
from rlmatrix.matrix.load import load
from rlmatrix.model.request import Request
from rlmatrix.outcome.classify import classify
from rlmatrix.plan.plan import make_plan
from rlmatrix.plan.selection import Selection
from rlmatrix.system import tools
from rlmatrix.system.session import Session
from support.fake_host import FakeHost
from support.place import Place

REAL = [pytest.mark.stack]
KINDS = [
    "fake",
    *(pytest.param(name, marks=REAL) for name in ("docker", "venv", "current")),
    *(pytest.param(name, marks=[*REAL, pytest.mark.cluster]) for name in ("ssh", "kubernetes")),
]
# No other test has this stack, so it is not built yet.
MATRIX = "include: {torch: 9.2.0, torchrl: 9.1.3, packages: {toy: 1.0}}\n"


@pytest.fixture(params=KINDS)
def opened(request, project, monkeypatch):
    """A host, and a lock for it."""
    kind, python = request.param, None
    if kind == "docker":
        request.getfixturevalue("docker_api")
    place = (
        request.getfixturevalue(f"{kind}_host") if kind in ("ssh", "kubernetes") else Place(kind)
    )
    if kind == "current":
        python = project.run("build", "--engine=venv").stdout.split(": ")[1].strip()
    place.set_up(project, "axes: {torch: 2.3.1}" if kind == "fake" else MATRIX)
    for name, value in project.env.items():
        monkeypatch.setenv(name, value)
    if kind == "kubernetes":  # whose client reads the variable when it is imported
        monkeypatch.setattr(
            "kubernetes.config.kube_config.KUBE_CONFIG_DEFAULT_LOCATION", os.environ["KUBECONFIG"]
        )
    tools.stopping.clear()
    source, opener = (
        load(project.folder / "matrix.yaml"),
        FakeHost().open if kind == "fake" else open_host,
    )
    plan = make_plan(source, Selection())
    with Session() as session, opener(place.url or kind, source, session, python) as host:
        assert host.url == (place.url or None)
        yield host, host.store.installed() or obtain(plan, plan.stacks[0])


def test_the_contract(opened, project):
    host, lock = opened
    store, lock = host.store, host.store.with_foundation(lock)
    assert lock.python_build.startswith("3.11.") and store.with_foundation(lock) == lock
    assert bool(lock.base) == (host.engine in ("docker", "kubernetes"))

    assert store.has(lock) == bool(lock.installed)
    assert store.space_to_build(lock) >= 0
    store.build(lock)
    handle = store.handle(lock)
    assert store.has(lock)

    def trial(text):
        files = {"job.py": project.write(f"{len(text)}/job.py", text)}
        evidence = host.launcher.run(handle, Request(["./job.py"], files, simulated=True))
        assert [gpu.name for gpu in evidence.host.gpus] == [GPU_NAME]
        return classify(evidence)

    assert trial("").outcome == "pass"
    assert trial("raise KeyError('ours')").signature == "KeyError: 'ours' <- job.<module>"

    lease = host.capacity.try_take(Need(cores=10**6))  # too large, so it runs alone
    assert lease and (host.capacity.places_trials or not host.capacity.try_take(Need()))
    host.capacity.give_back(lease)
    assert host.capacity.try_take(Need())

    assert (handle in [each.handle for each in store.stored()]) == (not lock.installed)
    if not lock.installed:
        store.remove(handle)
        assert not store.has(lock)
