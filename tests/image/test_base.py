"""The base: Debian's signature, and what happens to a pin."""

import io
import json
import os
import tarfile
import uuid
from dataclasses import replace

import pysequoia
import pytest

from rlmatrix.hosts.containers import engine
from rlmatrix.image import base, debian
from rlmatrix.matrix.load import NO_MATRIX
from rlmatrix.model.errors import Unavailable
from support.index import serving_folder

RELEASE = b"Origin: Debian\nCodename: bookworm\n"


@pytest.fixture
def signed(tmp_path):
    """By a key that is not Debian's, which is in the file that comes second."""
    key = pysequoia.Tsk.generate("A mirror")
    (tmp_path / "key.asc").write_text(str(key.extract_certificate()))
    text = pysequoia.sign(key.signer(), RELEASE, mode=pysequoia.SignatureMode.CLEAR)
    return text, tmp_path / "key.asc"


@pytest.mark.parametrize("is_signed", [True, False])
def test_a_mirror_that_debian_has_not_signed_is_asked_for_nothing_more(tmp_path, signed, is_signed):
    (tmp_path / "dists/bookworm").mkdir(parents=True)
    (tmp_path / "dists/bookworm/InRelease").write_bytes(signed[0] if is_signed else RELEASE)
    with (
        serving_folder(tmp_path) as mirror,
        pytest.raises(Unavailable, match="not signed by Debian"),
    ):
        debian.bootstrap(mirror.url, tmp_path / "layer.tar")
    assert mirror.requests == ["/dists/bookworm/InRelease"]


def test_only_what_the_signature_covers_is_read(signed, monkeypatch):
    text, key = signed
    monkeypatch.setattr(debian, "KEYS", key)
    assert debian.signed_part(b"Forged: yes\n" + text).strip() == RELEASE.decode().strip()
    with pytest.raises(Unavailable):
        debian.signed_part(text.replace(b"bookworm", b"trixie"))


@pytest.mark.stack
def test_a_pin_holds_while_its_files_are_there_and_a_substitute_is_named(docker_api, capsys):
    name = f"rlmatrix-test-{uuid.uuid4().hex}:base"
    source = replace(NO_MATRIX, matrix=NO_MATRIX.matrix.model_copy(update={"base_image": name}))

    def obtained(holding, pin):
        data = io.BytesIO()
        with tarfile.open(fileobj=data, mode="w") as archive:
            archive.addfile(tarfile.TarInfo(holding))
        docker_api.import_image_from_data(data.getvalue(), *name.split(":"))
        try:
            found = base.obtain(docker_api, source, {}, pin)
        finally:
            docker_api.remove_image(name)
        with tarfile.open(base.layer_of(found)) as layer:
            return found, {"first", "second"} & {*layer.getnames()}

    pin, files = obtained("first", None)
    assert files == {"first"} and obtained("second", pin) == (pin, {"first"})
    gone = f"local:sha256:{uuid.uuid4().hex}"
    substitute, files = obtained("second", gone)
    assert substitute != pin and files == {"second"}
    assert f"not be had, so trials run on {substitute}" in capsys.readouterr().err
    assert base.obtain(None, source, {}, gone) == substitute  # with no engine or network to ask


@pytest.mark.parametrize("helper", [None, "exit 1", "echo not JSON", "echo {}"])
def test_a_broken_credential_helper_does_not_stop_a_pull(
    docker_api, tmp_path, monkeypatch, capsys, helper
):
    (tmp_path / "config.json").write_text(json.dumps({"credsStore": "broken"}))
    if helper:
        (tmp_path / "docker-credential-broken").write_text(f"#!/bin/sh\n{helper}\n")
        (tmp_path / "docker-credential-broken").chmod(0o755)
    monkeypatch.setenv("DOCKER_CONFIG", str(tmp_path))
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    (tmp_path / "v2").mkdir()  # a registry with no images
    with serving_folder(tmp_path) as registry, engine.connect() as api:
        name = f"127.0.0.1:{registry.server_port}/base:1"
        source = replace(NO_MATRIX, matrix=NO_MATRIX.matrix.model_copy(update={"base_image": name}))
        with pytest.raises(Unavailable, match="could not pull the base image"):
            base.obtain(api, source, {}, None)
    assert "/v2/base/manifests/1" in registry.requests
    assert "docker-credential-broken, which" in capsys.readouterr().err
