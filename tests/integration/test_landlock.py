"""What only Landlock has to see to, since it has no namespaces to lean on."""

import os
import platform
import re
import shutil
import socket
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

import moot_sandbox
from moot_sandbox import mounts
from moot_sandbox.backends import select
from moot_sandbox.checks import CHECKS
from moot_sandbox.interface import CommandResult, Policy, SandboxError
from moot_sandbox.landlock import kernel, seccomp
from tests.support import sandboxes
from tests.support.cluster import until
from tests.support.needs import require
from tests.support.sandboxes import OLDEST_LANDLOCK, owner, script, sh, sleeping, unique_seconds

choose = sandboxes.choose
NOBODY = 65534
BOTH = pytest.mark.parametrize("name", ["landlock", OLDEST_LANDLOCK])


@pytest.fixture
def landlock(choose):
    return choose("landlock")


def python(backend, code, policy=None, *arguments):
    with backend.open(policy or Policy()) as sandbox:
        path = sandbox.put("code.py", code.encode())
        result = sandbox.run(["python3", path, *map(str, arguments)], timeout=60)
    assert (result.code, result.stderr) == (0, b""), result.stderr.decode()
    return result.stdout.decode().split()


SUITE = """
import dataclasses, os, sys
from moot_sandbox import backends, checks
assert os.getuid()
backend = backends.select()
backend = dataclasses.replace(backend, version=min(backend.version, int(sys.argv[1])))
print(backend.name, *(check.detail or "ok" for check in checks.run_checks(backend)), sep="\\n")
"""


@pytest.mark.parametrize("version", [kernel.OLDEST, 99])
def test_a_user_without_root_or_namespaces_gets_landlock_and_it_passes_every_check(version):
    require(shutil.which("bwrap"), "needs bubblewrap, to take the namespaces away")
    without = ["bwrap", "--dev-bind", "/", "/", "--unshare-user", "--disable-userns"]
    user = {} if os.getuid() else {"user": NOBODY, "group": NOBODY, "extra_groups": []}
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:
        Path(folder).chmod(0o755)
        shutil.copytree(Path(moot_sandbox.__file__).parent, Path(folder, "moot_sandbox"))
        argv = [*without, "/usr/bin/python3", "-c", SUITE, str(version)]
        said = subprocess.check_output(argv, cwd=folder, env={"PATH": os.defpath}, **user)
    assert said.decode().splitlines() == ["landlock", *["ok"] * len(CHECKS)]


@pytest.mark.skipif(
    (sys.platform, platform.machine()) != ("linux", "x86_64"), reason="only it has both headers"
)
@pytest.mark.parametrize(
    ("machine", "header"),
    [("x86_64", "x86_64-linux-gnu/asm/unistd_64.h"), ("aarch64", "asm-generic/unistd.h")],
)
def test_the_filter_has_the_kernels_own_numbers(machine, header):
    path = Path("/usr/include", header)
    require(path.exists(), "needs the kernel's headers")
    found = re.findall(r"#define __NR(?:3264)?_(\w+)\s+(\d+)", path.read_text())
    known = {name: int(n) for name, n in found if name in seccomp.NUMBERS | seccomp.SHARED}
    assert seccomp.numbers(machine) | seccomp.SHARED == known


ORDINARY = {
    "processes with locks and shared memory": """
import multiprocessing as mp
from multiprocessing.shared_memory import SharedMemory
if __name__ == "__main__":
    for method in mp.get_all_start_methods():
        with mp.get_context(method).Pool(2) as pool:
            assert pool.map(abs, [-1, -2]) == [1, 2]
    memory = SharedMemory(create=True, size=10)
    memory.buf[0] = 7
    again = SharedMemory(memory.name)
    assert again.buf[0] == 7
    memory.unlink()
""",
    "servers on loopback": """
import asyncio, socket
async def main():
    accepted = []
    async def serve(reader, writer):
        accepted.append(writer.get_extra_info("sockname"))
        writer.write(await reader.read(2))
    for host, port in (("127.0.0.1", 0), ("localhost", 8000), (None, 8000), ("0.0.0.0", 80)):
        async with await asyncio.start_server(serve, host, port) as server:
            given = server.sockets[0].getsockname()[1]
            assert given == port or not port
            reader, writer = await asyncio.open_connection("localhost", given)
            writer.write(b"hi")
            assert await reader.read(2) == b"hi"
            assert writer.get_extra_info("peername")[1] == accepted.pop()[1] == given
            assert port == 0 or socket.socket().connect_ex(("127.0.0.1", 8001)) == 111
asyncio.run(main())
first = socket.create_server(("127.0.0.1", 0))
for _ in range(700):
    socket.create_server(("127.0.0.1", 0)).close()
socket.create_connection(first.getsockname(), source_address=("127.0.0.1", 0))
try:
    socket.create_server(first.getsockname())
except OSError as error:
    assert error.errno == 98
else:
    assert False
""",
    "unix sockets": """
import os, socket
os.chdir(os.environ["TMPDIR"])
for name in ("relative", os.path.abspath("absolute"), b"\\0abstract"):
    with socket.create_server(name, family=socket.AF_UNIX) as server:
        assert server.getsockname() == name
        client = socket.socket(socket.AF_UNIX)
        client.connect(name)
        client.send(b"x")
        assert server.accept()[0].recv(1) == b"x"
""",
    "a terminal": """
import os, pty
child, terminal = pty.fork()
if not child:
    os.execvp("sh", ["sh", "-c", "test -t 0 && echo yes >/dev/tty"])
assert os.read(terminal, 3) == b"yes"
""",
    "modes and times": """
import os, subprocess
os.chdir(os.environ["HOME"])
subprocess.run(
    "mkdir a && echo x >a/f && ln -s /usr/bin/env a/l && chmod g+s a && test -g a && "
    "chmod 751 a/f && touch -d @5 a/f && "
    "touch -h -d @6 a/l && cp -a a b && mkdir c && tar cf - b | tar xf - -C c && mv c/b d && "
    "truncate -s 1 a/f && git init -q d && git -C d add .",
    shell=True, check=True,
)
found = os.stat("d/f")
assert (found.st_mode & 0o777, found.st_mtime, os.lstat("d/l").st_mtime) == (0o751, 5, 6)
os.truncate("d/f", 0)
assert not os.path.getsize("d/f")
""",
    "its own processes": """
import getpass, mimetypes, os, signal, subprocess
assert "CapEff:\\t0000000000000000" in open("/proc/self/status").read()
assert "MemTotal" in open("/proc/meminfo").read()
assert getpass.getuser() == "moot" and mimetypes.guess_type("a.txt")[0]
child = subprocess.Popen(["sleep", "200"], start_new_session=True)
assert subprocess.check_output(["pgrep", "-x", "sleep"]).split() == [b"%d" % child.pid]
os.killpg(child.pid, signal.SIGTERM)
assert child.wait() == -signal.SIGTERM
subprocess.run("sleep 200 & a=$!; sleep 200 & kill $a $! && wait", shell=True, check=True)
""",
}


@pytest.mark.parametrize("use", ORDINARY)
def test_what_test_suites_do_works(choose, use):
    assert python(choose(OLDEST_LANDLOCK), ORDINARY[use] + "print('done')")[-1] == "done"


REFUSED = """
import ctypes, fcntl, os, resource, socket, struct, sys
other, segment, terminal, shared, folder = sys.argv[1:]
other, libc, mine = int(other), ctypes.CDLL(None), socket.socketpair()[0]

def checked(result):
    if result < 0:
        raise OSError

attempts = {
    "limits": lambda: resource.prlimit(other, resource.RLIMIT_CPU, (1, 1)),
    "affinity": lambda: os.sched_setaffinity(other, {0}),
    "group": lambda: os.killpg(other, 0),
    "warden": lambda: os.kill(os.getppid(), 0),
    "warden's memory": lambda: open(f"/proc/{os.getppid()}/mem"),
    "warden's files": lambda: os.readlink(f"/proc/{os.getppid()}/fd/0"),
    "owner": lambda: fcntl.fcntl(mine, fcntl.F_SETOWN, other),
    "owner, extended": lambda: fcntl.fcntl(mine, 15, struct.pack("ii", 1, other)),
    "owner, by ioctl": lambda: fcntl.ioctl(mine, 0x8901, struct.pack("i", other)),
    "segment": lambda: checked(libc.shmctl(int(segment), 0, None)),
    "terminal": lambda: open(terminal),
    "shared memory": lambda: open(shared),
    "past shared memory": lambda: open(f"/dev/shm/../..{folder}/secret"),
    "through /proc": lambda: open(f"/proc/self/root{folder}/secret"),
    "past /proc": lambda: open(f"/proc/self/task/../../{other}/cmdline"),
    "socket outside": lambda: socket.socket(socket.AF_UNIX).bind(f"{folder}/socket"),
    "watch": lambda: checked(libc.inotify_init()),
    "namespace": lambda: checked(libc.unshare(0x10000000)),
    "io_uring": lambda: checked(libc.syscall(425, 1, ctypes.create_string_buffer(120))),
    "netlink": lambda: socket.socket(socket.AF_NETLINK, socket.SOCK_RAW),
    "untied": lambda: socket.socket().setsockopt(socket.SOL_SOCKET, socket.SO_BINDTODEVICE, b""),
}
for name, attempt in attempts.items():
    try:
        attempt()
    except OSError:
        continue
    print(name)
"""


@BOTH
def test_the_side_doors_to_the_machine_are_shut(choose, name, tmp_path):
    script(tmp_path / "secret", "secret")
    segment, terminal = kernel.call("shmget", 0, 10, 0o600), os.openpty()
    try:
        with (
            subprocess.Popen(["cat"], stdin=subprocess.PIPE, start_new_session=True) as other,
            tempfile.NamedTemporaryFile(dir="/dev/shm") as shared,
        ):
            planted = other.pid, segment, os.ttyname(terminal[1]), shared.name, tmp_path
            assert python(choose(name), REFUSED, None, *planted) == []
    finally:
        kernel.call("shmctl", segment, 0, 0)
        for end in terminal:
            os.close(end)


@pytest.mark.parametrize(
    ("attempt", "lacked"),
    [
        ("sqlite3.connect('/tmp/moot-refused.db')", ("/tmp",)),
        ("tempfile.mkdtemp(dir='/tmp')", ("/tmp",)),
        ("tempfile.mkdtemp(dir='/dev/shm')", ("folders in /dev/shm",)),
        ("socket.socket(type=socket.SOCK_DGRAM)", ("datagram sockets",)),
        ("os.system('mkdir -p $TMPDIR/a/b; touch here')", ()),
    ],
)
def test_a_result_says_what_only_this_sandbox_lacks(landlock, attempt, lacked):
    code = f"import os, socket, sqlite3, tempfile; {attempt}"
    assert sh(landlock, "python3 -", stdin=code.encode()).lacked == lacked


def test_a_link_to_a_socket_of_the_machines_leads_nowhere(landlock):
    path = Path.home() / "socket"
    code = (
        f"import os, socket; os.chdir(os.environ['HOME']); os.symlink('{path}', 'link')\n"
        "print(socket.socket(socket.AF_UNIX).connect_ex('link'))"
    )
    with socket.create_server(str(path), family=socket.AF_UNIX):
        assert python(landlock, code) == ["13"]


def test_two_commands_use_one_port_without_meeting(landlock):
    listen = "import socket; server = socket.create_server(('127.0.0.1', 5432))"
    heard = []

    def meanwhile(stdin, stdout):
        stdout.readline()
        knock = "import socket; print(socket.socket().connect_ex(('127.0.0.1', 5432)))"
        heard.extend(python(landlock, f"{knock}\n{listen}"))

    sh(landlock, f'python3 -uc "{listen}; print(); input()"', stdin=meanwhile)
    assert heard == ["111"]


def test_shared_memory_does_not_outlive_its_command(landlock):
    [segment] = python(landlock, "import ctypes; print(ctypes.CDLL(None).shmget(5, 10, 0o1600))")
    assert int(segment) >= 0
    listed = [line.split()[1] for line in Path("/proc/sysvipc/shm").read_text().splitlines()]
    assert segment not in listed


def test_what_is_hidden_in_a_mount_cannot_be_read_and_the_rest_can(landlock, tmp_path):
    for name in ("bin/activate", "etc/deep/token", "outside"):
        script(tmp_path / ("" if name == "outside" else "venv") / name, "secret")
    venv = script(tmp_path / "venv/bin/tool", "found").parents[1]
    (venv / "bin/link").symlink_to(tmp_path / "outside")
    policy = Policy(mounts=[venv], hidden=[venv / "bin/activate", venv / "etc"])
    assert sh(landlock, f"cat {venv}/bin/* {venv}/etc/deep/token", policy).stdout == b"found"


@pytest.mark.parametrize("name", ["bwrap", "landlock"])
def test_a_checkout_under_usr_is_no_part_of_the_system(choose, name, monkeypatch):
    monkeypatch.setattr(mounts, "PROJECTS", (Path("/usr/share"),))
    file = next(Path("/usr/share/git-core").glob("*/description"))
    assert sh(choose(name), f"cat {file}; ls {file.parent}").stdout == b""
    assert sh(choose(name), f"cat {file}", Policy(mounts=[file.parent])).code == 0


def test_settings_above_the_tree_read_as_empty_and_stop_no_tool(landlock, tmp_path):
    script(tmp_path / "pyproject.toml", "secret")
    (tmp_path / "tree").mkdir()
    result = sh(landlock, f"cat {tmp_path}/pyproject.toml", Policy(tmp_path / "tree"))
    assert result == CommandResult(0, b"", b"")


HOPPING = """
import os, sys
os.close(1); os.close(2)
for _ in range(100_000):
    if os.fork():
        os._exit(0)
    os.setsid()
    os.utime(sys.argv[1])
"""


def test_a_process_that_keeps_changing_its_number_is_ended_too(landlock, tmp_path):
    beat = script(tmp_path / "home/beat", "")
    policy = Policy(scratch=tmp_path)
    sh(landlock, f"python3 - {beat}; sleep 0.3", policy, stdin=HOPPING.encode())
    assert str(beat) not in subprocess.check_output(["ps", "-Awwo", "args"], text=True)


def test_a_detached_process_does_not_outlive_an_owner_that_is_killed(landlock):
    seconds = unique_seconds()
    with owner("landlock", f"setsid sleep {seconds} & wait"):
        until(lambda: sleeping(seconds))
    until(lambda: not sleeping(seconds))


@pytest.mark.skipif(sys.platform != "linux", reason="asks Linux")
@pytest.mark.parametrize(
    ("answer", "remedy"),
    [(1, "Linux 5.19"), (OSError(38, ""), "newer kernel or engine"), (OSError(95, ""), "lsm=")],
)
def test_a_kernel_that_lacks_too_much_is_refused_with_the_reason(monkeypatch, answer, remedy):
    def version():
        if isinstance(answer, OSError):
            raise answer
        return answer

    monkeypatch.setattr(kernel, "landlock_version", version)
    with pytest.raises(SandboxError, match=remedy):
        select("landlock")


def test_a_command_that_cannot_be_confined_does_not_run(landlock, monkeypatch, tmp_path):
    monkeypatch.setattr(seccomp, "program", lambda *_: bytes(8))
    with pytest.raises(SandboxError, match="could not be confined"):
        sh(landlock, "touch ran", Policy(tmp_path, writable=True))
    assert not (tmp_path / "ran").exists()
