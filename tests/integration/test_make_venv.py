"""scripts/make-venv, with a folder of wheels in place of a registry."""

import os
import shutil
import subprocess
import sys
import sysconfig
from importlib.util import find_spec
from pathlib import Path

from tests.support.needs import require

ROOT = Path(__file__).parents[2]
WHEELS = Path(
    sysconfig.get_config_var("WHEEL_PKG_DIR")
    or Path(sysconfig.get_path("stdlib"), "ensurepip", "_bundled")
)


def make_venv(folder, *wanted, without):
    """Runs it with a Python that lacks the modules named in `without`."""
    for name in without:
        (folder / f"{name}.py").write_text("raise ImportError")
    programs = folder / "bin"
    programs.mkdir()
    (programs / "dirname").symlink_to(shutil.which("dirname"))
    (programs / "python3").write_text(f'#!/bin/sh\nexec "{sys.executable}" "$@"\n')
    (programs / "python3").chmod(0o755)
    env = {"PATH": programs, "HOME": folder, "PYTHONPATH": folder}
    env |= {"PIP_CONFIG_FILE": os.devnull, "PIP_NO_INDEX": "1", "PIP_FIND_LINKS": WHEELS}
    command = [ROOT / "scripts/make-venv", folder / "venv", *wanted]
    return subprocess.run(command, env=env, capture_output=True, text=True)


def test_it_borrows_the_systems_pip_and_a_failed_install_names_the_pin(tmp_path):
    require(any(WHEELS.glob("pip-*.whl")), "needs the wheel of pip that ensurepip has")
    require(find_spec("pip"), "needs pip")
    done = make_venv(tmp_path, "bracex<1", without=("ensurepip",))
    assert done.returncode == 2
    assert "(constraint) bracex==" in done.stderr
    assert (tmp_path / "venv/bin/pip").exists()


def test_with_no_installer_it_names_the_package_to_install(tmp_path):
    done = make_venv(tmp_path, "bracex", without=("ensurepip", "pip"))
    assert done.returncode == 2
    assert "install python3-venv" in done.stderr
