"""Choosing a backend, and what is said when none works."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from moot_sandbox.backends import select
from moot_sandbox.interface import SandboxError
from moot_sandbox.landlock import kernel
from tests.support import sandboxes
from tests.support.sandboxes import NATIVE, script

choose = sandboxes.choose


def test_choosing_the_native_backend_imports_no_docker(choose):
    choose(NATIVE)
    code = "import sys, moot_sandbox.backends as b; print(b.select().name, 'docker' in sys.modules)"
    env = {**os.environ, "DOCKER_HOST": f"unix://{Path.home()}/none"}
    assert subprocess.check_output([sys.executable, "-c", code], env=env, text=True).split() == [
        NATIVE,
        "False",
    ]


@pytest.mark.skipif(sys.platform != "linux", reason="sandbox-exec is always there")
@pytest.mark.parametrize(
    ("complaint", "remedy"),
    [
        (None, "apt-get install bubblewrap"),
        ("Unknown option --disable-userns", "0.8 or newer"),
        ("loopback: Failed RTM_NEWADDR: Operation not permitted", "bwrap-userns-restrict"),
        ("No permissions to create new namespace", "seccomp=unconfined"),
    ],
)
def test_auto_never_yields_none_and_says_why_each_failed(tmp_path, monkeypatch, complaint, remedy):
    if complaint:
        script(tmp_path / "bwrap", f"#!/bin/sh\necho 'bwrap: {complaint}' >&2; exit 1")
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setenv("DOCKER_HOST", f"unix://{Path.home()}/none")
    assert select().name == "landlock"
    monkeypatch.setattr(kernel, "landlock_version", lambda: 1)
    with pytest.raises(SandboxError) as raised:
        select()
    _, bwrap, landlock, seatbelt, docker = str(raised.value).splitlines()
    assert remedy in bwrap
    assert "5.19" in landlock
    assert "only on macOS" in seatbelt
    assert "Start Docker" in docker


def test_an_unknown_backend_gets_the_list_of_known_ones():
    with pytest.raises(SandboxError, match="auto, bwrap, landlock, sandbox-exec, docker, none"):
        select("podman")


def test_an_engine_behind_ssh_is_refused_with_the_remedy(monkeypatch):
    monkeypatch.setenv("DOCKER_HOST", "ssh://engine.invalid")
    with pytest.raises(SandboxError, match="local engine's socket"):
        select("docker")
