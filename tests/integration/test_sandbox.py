"""What holds on every backend."""

import os
import socket
import subprocess
import sys
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import pytest

from moot_sandbox import folders
from moot_sandbox.backends import select
from moot_sandbox.checks import CHECKS, run_check, run_checks
from moot_sandbox.interface import CommandResult, Policy, SandboxError
from moot_sandbox.programs import install_mounts, search_path
from tests.support import sandboxes
from tests.support.cluster import until
from tests.support.docker_engine import docker_engine  # noqa: F401
from tests.support.sandboxes import NATIVE, owner, script, sh, sleeping, unique_seconds

choose = sandboxes.choose
DOCKER = pytest.param("docker", marks=pytest.mark.docker)


@pytest.fixture(scope="module")
def probed():
    return {}


def backends(*names):
    @pytest.fixture(params=names)
    def fixture(request, choose, probed):
        if request.param not in probed:
            probed[request.param] = choose(request.param)
        return probed[request.param]

    return fixture


backend = backends(NATIVE, "landlock", DOCKER, "none")
isolating = backends(NATIVE, "landlock", DOCKER)
local = backends(NATIVE, "landlock", "none")


@pytest.mark.parametrize("name", CHECKS)
def test_a_backend_that_isolates_passes_the_check(isolating, name):
    result = run_check(isolating, name)
    assert result.ok, result.detail


@pytest.mark.skipif(sys.platform != "linux", reason="macOS has no setsid program")
def test_the_checks_catch_all_that_no_sandbox_leaves_open():
    failures = {check.name: check.detail for check in run_checks(select("none")) if not check.ok}
    assert set(failures) == {
        "host files hidden",
        "host files unchanged",
        "other processes hidden",
        "no signals",
        "a loopback of its own",
        "no network",
        "unix sockets hidden",
        "read-only workdir",
        "mounts",
        "no process left",
    }
    assert "in use" in failures.pop("a loopback of its own")
    assert not any("did not run" in detail for detail in failures.values())


def test_a_missing_program_is_a_result_that_names_it(backend):
    with backend.open(Policy()) as sandbox:
        result = sandbox.run(["no-such-program"], timeout=60)
    assert result.code == 127
    assert b"no-such-program" in result.stderr
    assert b"not found" in result.stderr


@pytest.mark.parametrize(
    ("argv", "env", "cause"),
    [
        ([], {}, b"empty"),
        (["echo", "a\0b"], {}, b"NUL"),
        (["true"], {"A": "a\0b"}, b"NUL"),
        (["true"], {"A=B": "c"}, b"name"),
        (["echo", "\ud800"], {}, b"Unicode"),
        (["echo", "x" * 200_000], {}, b"too long"),
    ],
)
def test_a_command_that_cannot_be_passed_on_is_a_result(local, argv, env, cause):
    with local.open(Policy()) as sandbox:
        result = sandbox.run(argv, env=env, timeout=60)
    assert result.code == 126
    assert cause in result.stderr


def test_arguments_environment_and_folders_arrive_as_given(backend):
    text = "a 'b'\n$HOME `c` é"
    with backend.open(Policy()) as sandbox:
        argv = ["sh", "-c", 'printf "%s|" "$1" "$A" "$HOME" "$(pwd)"', "-", text]
        result = sandbox.run(argv, env={"A": text}, timeout=60)
        assert result.stdout.decode() == f"{text}|{text}|{sandbox.home}|{sandbox.workdir}|"


def test_input_that_is_never_read_holds_nothing_up(backend):
    data = b"x" * 8 * 2**20
    assert sh(backend, "echo done", stdin=data) == CommandResult(0, b"done\n", b"")
    assert sh(backend, "sleep 200", stdin=data, timeout=1).ended == "timed_out"


def test_output_of_exactly_the_cap_is_whole_and_one_byte_more_is_a_flood(local):
    assert sh(local, "printf 12345", max_output=5) == CommandResult(0, b"12345", b"")
    assert sh(local, "printf 123456", max_output=5).ended == "flooded"


def test_a_command_that_closes_its_output_still_meets_its_deadline(local):
    assert sh(local, "exec >&- 2>&-; sleep 200", timeout=0.3).ended == "timed_out"


def test_death_by_a_signal_has_the_same_code_everywhere(backend):
    assert sh(backend, "kill -TERM $$").code == 143


def test_a_conversation_takes_turns_and_its_end_ends_the_command(backend):
    heard = []

    def talk(stdin, stdout):
        for word in (b"one\n", b"two\n"):
            stdin.write(word)
            heard.append(stdout.readline())

    result = sh(backend, "cat; sleep 200", stdin=talk)
    assert heard == [b"one\n", b"two\n"]
    assert result == CommandResult(0, b"one\ntwo\n", b"")


def test_a_slow_listener_hears_all_that_a_finished_command_said(backend):
    heard = []

    def talk(stdin, stdout):
        time.sleep(0.5)
        heard.append(stdout.read())
        stdin.write(b"x" * 2**22)

    result = sh(backend, "head -c 500000 /dev/zero; exit 4", stdin=talk)
    assert (len(heard[0]), result.code, result.ended) == (500_000, 4, "exited")


def test_a_stuck_conversation_is_held_to_the_deadline_and_the_cap(local):
    release = threading.Event()
    try:
        assert sh(local, "cat", stdin=lambda *_: release.wait(), timeout=0.3).ended == "timed_out"
        assert sh(local, "yes", stdin=lambda *_: release.wait()).ended == "flooded"
    finally:
        release.set()


def test_a_conversations_error_is_raised_once_the_command_is_gone(backend):
    seconds = unique_seconds()

    def talk(stdin, stdout):
        stdout.readline()
        raise FileNotFoundError("mine")

    with pytest.raises(FileNotFoundError, match="mine"):
        sh(backend, f"echo; sleep {seconds}", stdin=talk)
    until(lambda: not sleeping(seconds))


def test_a_background_process_neither_delays_nor_outlives_its_command(local):
    seconds = unique_seconds()
    assert sh(local, f"sleep {seconds} & sleep 0.2").ended == "exited"
    until(lambda: not sleeping(seconds))


def test_no_process_outlives_an_owner_that_is_killed(local):
    seconds = unique_seconds()
    with owner(local.name, f"sleep {seconds} & wait"):
        until(lambda: sleeping(seconds))
    until(lambda: not sleeping(seconds))


KILLED_AS_IT_STARTS = """
import os, subprocess, sys, time
from moot_sandbox.backends import select
from moot_sandbox.interface import Policy
backend, start = select(sys.argv[1]), subprocess.Popen

def start_and_die(argv, **options):
    process = start(argv, **options)
    if sys.argv[2] in argv or "warden" in str(argv):
        print(process.pid, flush=True)
        os.kill(os.getpid(), 9)
    return process

subprocess.Popen = start_and_die
with backend.open(Policy()) as sandbox:
    sandbox.run(["sleep", sys.argv[2]], timeout=200)
"""


def test_an_owner_killed_as_a_command_starts_leaves_no_process_and_no_folder(local, tmp_path):
    seconds, env = unique_seconds(), {**os.environ, "TMPDIR": str(tmp_path)}
    command = [sys.executable, "-c", KILLED_AS_IT_STARTS, local.name, seconds]
    assert subprocess.run(command, env=env, capture_output=True).stdout
    until(lambda: seconds not in subprocess.check_output(["ps", "-Awwo", "args"], text=True))
    [left] = tmp_path.iterdir()
    subprocess.run(command, env=env, capture_output=True)
    assert not left.exists()


def test_a_sweep_spares_a_folder_in_use_and_all_that_moot_did_not_make(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    kept = script(tmp_path / f"{folders.SCRATCH}notes" / "file", "")
    kept.parent.chmod(0o700)
    link, left = (tmp_path / (folders.SCRATCH + digit * 12) for digit in "01")
    link.symlink_to(kept.parent)
    left.mkdir(0o700)
    (left / "link").symlink_to(kept.parent)
    with folders.scratch() as folder:
        folders.sweep_scratch(tmp_path)
        assert folder.is_dir()
    folders.remove(link)
    assert kept.exists()
    assert set(tmp_path.iterdir()) == {kept.parent, link}


def test_commands_of_one_sandbox_run_at_once_without_meeting(local):
    with local.open(Policy()) as sandbox, ThreadPoolExecutor(12) as pool:

        def run(number):
            command = f"echo {number} >>~/file; sleep 0.2; cat ~/file"
            return sandbox.run(["sh", "-c", command], timeout=60).stdout

        assert list(pool.map(run, range(12))) == [b"%d\n" % number for number in range(12)]


def test_a_linked_program_finds_its_package_and_its_interpreter(isolating, monkeypatch):
    prefix = Path.home() / ".local"
    script(prefix / "bin/interpreter", '#!/bin/sh\nexec sh "$@"')
    package = prefix / "lib/node_modules/tool"
    script(package / "cli", '#!/usr/bin/env interpreter\ncat "$(dirname "$(realpath "$0")")/data"')
    (package / "data").write_text("found")
    (prefix / "bin/tool").symlink_to("../lib/node_modules/tool/cli")
    secret = script(prefix / "bin/other", "secret")
    monkeypatch.setenv("PATH", f"{prefix}/bin:{os.environ['PATH']}")

    policy = Policy(mounts=install_mounts("tool"))
    result = sh(isolating, f"tool; cat {secret}", policy, env={"PATH": search_path("tool")})
    assert result.stdout == b"found", result.stderr


def test_a_mount_through_a_linked_folder_is_where_it_was_named(isolating, tmp_path):
    script(tmp_path / "real/file", "found")
    script(tmp_path / "real/other", "secret")
    (tmp_path / "link").symlink_to("real")
    policy = Policy(mounts=[tmp_path / "link/file"])
    assert sh(isolating, f"cd {tmp_path}/link; cat file other", policy).stdout == b"found"


def test_a_virtual_environment_runs_with_its_packages(local):
    policy = Policy(mounts=install_mounts(sys.executable))
    result = sh(local, f"{sys.executable} -c 'import pluggy, sqlite3, ssl'", policy)
    assert result == CommandResult(0, b"", b"")


def test_a_mount_leaves_no_mount_point_in_the_scratch_space(isolating, tmp_path):
    file = script(tmp_path / "mounted/file", "found")
    policy = Policy(mounts=[file], scratch=tmp_path / "scratch")
    assert sh(isolating, f'cat {file} >"$TMPDIR/copy"', policy).code == 0
    assert [path.read_text() for path in (tmp_path / "scratch/tmp").iterdir()] == ["found"]


def test_a_mount_of_this_checkout_works_wherever_that_lies(isolating, tmp_path):
    script(tmp_path / "file", "found")
    result = sh(isolating, f"cat file {__file__}", Policy(tmp_path, mounts=[Path(__file__)]))
    assert result.stdout == b"found" + Path(__file__).read_bytes()


@pytest.mark.parametrize("path", ["/", "/run", "/var/run", "/tmp", "~", "~/..", "~/link"])
def test_a_mount_that_would_expose_too_much_is_refused(path):
    (Path.home() / "link").symlink_to(Path.home())
    policy = Policy(mounts=[Path(path).expanduser()])
    with pytest.raises(SandboxError, match="mount"), select("none").open(policy):
        pass


def test_a_missing_mount_is_named(local, tmp_path):
    with pytest.raises(SandboxError, match=r"Cannot mount .*gone: No such file"):
        sh(local, "true", Policy(mounts=[tmp_path / "gone"]))


def test_put_stays_inside_its_folder():
    with select("none").open(Policy()) as sandbox, pytest.raises(ValueError, match="file name"):
        sandbox.put("../file", b"")


@pytest.mark.parametrize("network", [False, True])
def test_the_gateway_carries_a_large_exchange_past_a_half_close(backend, network):
    path = Path.home() / "socket"
    client_code = (
        "import socket, sys; c = socket.create_connection(sys.argv[1].split(':'))\n"
        "c.sendall(bytes(3000000)); c.shutdown(socket.SHUT_WR); print(len(c.makefile().read()))"
    )

    def double():
        with suppress(OSError), listener.accept()[0] as peer, peer.makefile("rb") as request:
            peer.sendall(request.read() * 2)

    with socket.create_server(str(path), family=socket.AF_UNIX) as listener:
        threading.Thread(target=double, daemon=True).start()
        with backend.open(Policy(gateway=path, network=network)) as sandbox:
            result = sandbox.run(["python3", "-c", client_code, sandbox.gateway], timeout=60)
    assert result.stdout == b"6000000\n", result.stderr


@pytest.mark.skipif(sys.platform != "linux", reason="sandbox-exec has no limits")
@pytest.mark.parametrize("name", ["bwrap", "landlock", DOCKER])
def test_memory_and_processes_are_limited(choose, name):
    limited = choose(name, memory_mb=64, processes=20)
    hog = sh(limited, "python3 -c \"import time; x = b'x' * 200_000_000; time.sleep(200)\"")
    assert (hog.code, hog.ended) == (137, "exited")
    assert b"64 MB" in hog.stderr
    crowd = sh(limited, "for i in $(seq 40); do sleep 200 & done; wait")
    assert crowd.ended == "exited"
    assert b"20 processes" in crowd.stderr or b"fork" in crowd.stderr


FILES_IN_MEMORY = """
import os, time
files = [open(path, "wb") for path in ("/dev/shm/a", "/tmp/b", os.environ["HOME"] + "/c")]
for file in [*files, open(os.memfd_create("d"), "wb", closefd=False)]:
    for _ in range(MEGABYTES):
        file.write(bytes(2**20))
time.sleep(SECONDS)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="macOS limits no memory")
def test_files_in_memory_count_against_the_limit_together(choose):
    def run(megabytes, seconds):
        code = FILES_IN_MEMORY.replace("MEGABYTES", megabytes).replace("SECONDS", seconds)
        return sh(limited, "python3 -", stdin=code.encode())

    limited = choose("bwrap", memory_mb=64)
    assert b"more than 64 MB" in run("17", "200").stderr
    assert run("10", "1.5") == CommandResult(0, b"", b"")


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
@pytest.mark.parametrize("name", ["bwrap", DOCKER])
def test_commands_are_not_root_and_cannot_write_to_the_system(choose, name):
    result = sh(choose(name), "id -u; pwd; grep -E 'CapEff|NoNewPrivs' /proc/self/status; mkdir /x")
    user, workdir, _, capabilities, _, no_new_privileges = result.stdout.decode().split()
    assert user != "0"
    assert (workdir, int(capabilities, 16), no_new_privileges) == ("/work", 0, "1")
    assert b"Read-only" in result.stderr


def test_a_network_that_the_policy_asks_for_reaches_the_machine(local):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
        code = f"import socket; socket.create_connection(('localhost', {port}))"
        assert sh(local, f'python3 -c "{code}"', Policy(network=True)) == CommandResult(0, b"", b"")
