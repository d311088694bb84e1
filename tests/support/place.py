"""Where a test's trials run, and what a project needs to get them there."""

import json
from dataclasses import dataclass, field


@dataclass
class Place:
    name: str
    url: str = ""
    env: dict = field(default_factory=dict)
    settings: dict = field(default_factory=dict)  # under `kubernetes`
    relay: object = None  # in front of the host
    api: object = None  # the host's Docker engine, or the cluster as its administrator

    @property
    def arguments(self):
        return () if self.url else ("--engine", self.name)

    def set_up(self, project, matrix, rows=({"driver": "simulated"},), **settings):
        if self.url:
            matrix += f"\ndrivers: {json.dumps([{'host': self.url, **row} for row in rows])}"
            matrix += f"\nkubernetes: {json.dumps({**self.settings, **settings})}\n"
        project.env.update(self.env)
        project.write("matrix.yaml", matrix)
        return project
