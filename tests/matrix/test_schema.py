import json
import re

import jsonschema
import pytest
import yaml

from support.project import ROOT

SCHEMA = (ROOT / "matrix.schema.json").read_text()
LOOSE = """
x-small: &small {trials: 1, timeout: 2m}
axes: {packages: {numpy: ["<2", 2.2]}, torch: 2.5, python: [3.10, "3.11"], cuda: 12.1}
exclude: {numpy: 2.2, python: 3.10}
drivers: [550, simulated, {driver: 570.86.15, host: "ssh://gpu-2"}]
scenarios:
  cpu-fanout:
  wide: {<<: *small, use: cpu-fanout, with: {collectors: [4, 8]}, expect: gpu-oom}
  mine: {script: matrix.yaml, files: matrix.yaml, memory: 4g, env: {A: [1, 2], B: true}}
"""


def problems(text):
    return list(
        jsonschema.Draft202012Validator(json.loads(SCHEMA)).iter_errors(yaml.safe_load(text))
    )


def test_the_committed_schema_is_the_models(cli):
    jsonschema.Draft202012Validator.check_schema(json.loads(SCHEMA))
    assert cli("schema").out == SCHEMA, "run `rlmatrix schema > matrix.schema.json`"


@pytest.mark.parametrize(
    "text",
    [
        (ROOT / "matrix.yaml").read_text(),
        (ROOT / "src/rlmatrix/matrix/starter.yaml").read_text(),
        re.search(r"```yaml\n(.*?)```", (ROOT / "docs/matrix.md").read_text(), re.DOTALL)[1],
        LOOSE,
        "include: {torch: 2.3.1}\nscenarios: [child-cuda]",
    ],
    ids=["committed", "starter", "docs", "loose", "bare"],
)
def test_what_the_loader_takes_is_valid(cli, tmp_path, text):
    (tmp_path / "matrix.yaml").write_text(text)
    cli("plan")
    assert problems(text) == []


@pytest.mark.parametrize(
    ("right", "wrong"),
    [
        ("cuda", "cdua"),
        ("collectors", "colectors"),
        ("gpu-oom", "oom"),
        ("trials: 1", "trials: 0"),
    ],
)
def test_both_refuse_a_mistake(cli, tmp_path, right, wrong):
    (tmp_path / "matrix.yaml").write_text(LOOSE.replace(right, wrong))
    cli("plan", status=2)
    assert problems(LOOSE.replace(right, wrong))
