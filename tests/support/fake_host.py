"""A host with no engine behind it: builds are instant, and a script runs in this process."""

import contextlib
import json
import traceback
from dataclasses import replace
from types import SimpleNamespace

from rlmatrix.hosts.capacity import Capacity
from rlmatrix.hosts.host import Host, Launcher, Store, Stored
from rlmatrix.hosts.simgpu import GPU_NAME
from rlmatrix.model import evidence
from rlmatrix.model.evidence import Error, Evidence, Gpu, HostFacts, Moment, Process
from support.model_collector import ModelRunner, facts_for


class FakeHost(Store, Launcher):
    def __init__(self):
        self.python_build, self.base = "3.11.0-h0_cpython", "sha256:0"
        self.driver, self.cards, self.cores, self.seconds = None, 1, 1, 0
        self.built, self.builds, self.requests, self.handles = {}, [], [], []
        self.extension_fault = None
        self.before_build = self.before_trial = lambda _: None
        self.stacks, self.collectors, self.most_cases = {}, ModelRunner([]), None
        self.suite = lambda _request: {}
        self.before_cases = lambda _: None
        self.clock = SimpleNamespace(monotonic=lambda: self.seconds)  # a trial takes one

    @contextlib.contextmanager
    def open(self, where, *_):
        yield Host(
            "docker", self, self, Capacity(self.cores, 2**40), url=where if "://" in where else None
        )

    def with_foundation(self, lock):
        return replace(lock, python_build=self.python_build, base=self.base)

    def handle(self, lock):
        return f"{lock.digest} {lock.python_build} {lock.base}"

    def has(self, lock):
        return self.handle(lock) in self.built

    def build(self, lock):
        self.before_build(lock)
        self.builds.append(lock.stack)
        self.stacks[self.handle(lock)] = lock.stack
        self.built[self.handle(lock)] = {lock.digest: 1}

    def extension_error(self, lock):
        return self.extension_fault

    def stored(self):
        return [Stored(*each) for each in self.built.items()]

    def remove(self, handle):
        del self.built[handle]

    def find_gpus(self, bare, *, required, driver=None):
        gpus = [self._gpu("Fake GPU", index) for index in range(self.cards)]
        return self.driver and HostFacts(driver=self.driver, gpus=gpus)

    def open_shell(self, handle, request):
        raise NotImplementedError

    def run(self, handle, request):
        assert handle in self.built
        self.before_trial(request)
        self.requests.append(request)
        self.handles.append(handle)
        self.seconds += 1
        errors, script = [], request.files.get(request.arguments[0].removeprefix("./"))
        try:
            exec(
                compile(script.read_text() if script else "", "job.py", "exec"),
                {"request": request},
            )
        except Exception:
            errors.append(Error(at=0, pid=1, text=traceback.format_exc()))
        main = Process(pid=1, role="main", ended=Moment(at=1), exit_code=len(errors))
        simulated = HostFacts(driver="simulated", gpus=[self._gpu(GPU_NAME)])
        facts = (
            simulated if request.simulated else self.find_gpus(None, required=False) or HostFacts()
        )
        if request.gpus and not request.simulated:
            facts = replace(facts, gpus=[gpu for gpu in facts.gpus if gpu.uuid in request.gpus])
        found = Evidence(seconds=1, host=facts, processes=[main], errors=errors)
        if request.suite:
            found.tests = [*self._tests(request)]
        if "rlmatrix_harness.stress" in request.arguments:
            self.before_cases(self.stacks[handle])
            job = json.loads(request.arguments[-1])
            found.facts = facts_for(job, self.collectors, self.most_cases)
        return found

    def _tests(self, request):
        for name, status in self.suite(request).items():
            errors = [Error(at=0.5, pid=1, text="AssertionError: no")] * (status == "failed")
            if request.suite.only in (None, name):
                yield evidence.TestRun(name=name, at=0, ended=0.9, status=status, errors=errors)

    def _gpu(self, name, index=0):
        return Gpu(name=name, uuid=f"GPU-{id(self)}-{index}", memory=2**33, capability="8.0")
