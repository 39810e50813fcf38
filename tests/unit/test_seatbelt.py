"""The profile and command line that macOS would be given. Nothing here runs sandbox-exec."""

import re
import socket
from pathlib import Path

import pytest

from moot_sandbox.interface import Policy
from moot_sandbox.seatbelt import Seatbelt


def command(policy):
    with Seatbelt().open(policy) as sandbox:
        return sandbox, sandbox.confine(["tool", "-p"], sandbox.home, sandbox.tmp)


def granted(argv, rule):
    """The paths of the parameters that the matching rules name."""
    values = dict(word[2:].split("=", 1) for word in argv if word.startswith("-D"))
    return {values[name] for name in re.findall(rule + r'.*\(param "(\w+)"\)', argv[2])}


@pytest.fixture
def gateway():
    path = Path.home() / "socket"
    with socket.create_server(str(path), family=socket.AF_UNIX):
        yield path


def test_the_command_follows_the_profile_and_its_parameters():
    _, argv = command(Policy())
    assert argv[:2] == ["/usr/bin/sandbox-exec", "-p"]
    assert argv[2].startswith("(version 1)\n(deny default)\n")
    assert argv[-3:] == ["--", "tool", "-p"]
    assert [word[2:].partition("=")[0] for word in argv[3:-3]] == list(
        dict.fromkeys(re.findall(r'\(param "(\w+)"\)', argv[2]))
    )


@pytest.mark.parametrize("network", [False, True])
def test_every_rule_is_closed(network):
    code = re.sub(r";.*", "", command(Policy(network=network))[1][2])
    for rule in re.split(r"\n(?=\()", code):
        assert rule.count("(") == rule.count(")")
        assert rule.count('"') % 2 == 0


@pytest.mark.parametrize("writable", [False, True])
def test_only_home_tmp_and_a_writable_workdir_can_be_written(tmp_path, writable):
    sandbox, argv = command(Policy(tmp_path, writable=writable))
    expected = {sandbox.home, sandbox.tmp} | ({sandbox.workdir} if writable else set())
    assert granted(argv, r"allow .*file-write") == expected
    assert granted(argv, r"deny file-write-unlink") == expected
    assert granted(argv, r"allow file-read") == expected | {sandbox.workdir, sandbox.files}


def test_a_path_is_resolved_and_never_becomes_part_of_the_profile(tmp_path):
    real, link = tmp_path / 'a "quoted" (name', tmp_path / "link"
    real.mkdir()
    link.symlink_to(real)
    _, argv = command(Policy(mounts=[link]))
    assert "quoted" not in argv[2]
    assert str(real) in granted(argv, r"allow file-read.*subpath")
    assert granted(argv, r"allow file-read.*literal") == {str(link)}


def test_there_is_no_network_by_default():
    assert "network" not in command(Policy())[1][2]


def test_a_gateway_opens_its_one_port_and_no_other(gateway):
    sandbox, argv = command(Policy(gateway=gateway))
    port = sandbox.gateway.removeprefix("127.0.0.1:")
    assert re.findall(r".*network.*", argv[2]) == [
        f'(allow network-outbound (remote ip "localhost:{port}"))'
    ]


def test_a_network_opens_no_unix_socket_but_the_resolvers():
    assert re.findall(r"\(allow network-outbound.*", command(Policy(network=True))[1][2]) == [
        '(allow network-outbound (remote ip "*:*") (literal "/private/var/run/mDNSResponder"))'
    ]


def test_a_command_may_open_a_new_terminal_but_none_of_the_users():
    profile = command(Policy())[1][2]
    assert "(allow pseudo-tty)" in profile
    [terminals] = re.findall(r".*/dev/tty.*", profile)
    assert "(require-all" in terminals
    assert '(extension "com.apple.sandbox.pty")' in terminals


def test_only_a_command_that_speaks_tls_reaches_the_trust_service(gateway):
    assert "trustd" not in command(Policy(gateway=gateway))[1][2]
    assert "trustd" in command(Policy(gateway=gateway, checks_certificates=True))[1][2]
    assert "trustd" in command(Policy(network=True))[1][2]


def test_only_codexs_preferences_can_be_read():
    assert re.findall(r".*user-preference.*", command(Policy())[1][2]) == [
        '(allow user-preference-read (preference-domain "com.openai.codex"))'
    ]


@pytest.mark.parametrize(("target", "app"), [("X_26.app/Contents/Developer", "X_26.app"), ("", "")])
def test_the_selected_xcode_is_readable_and_no_other_target(tmp_path, monkeypatch, target, app):
    before = granted(command(Policy())[1], r"allow file-read")
    (tmp_path / "link").symlink_to(tmp_path / target)
    monkeypatch.setattr("moot_sandbox.seatbelt.XCODE_LINK", tmp_path / "link")
    after = granted(command(Policy())[1], r"allow file-read")
    assert (len(after) - len(before), str(tmp_path / app) in after) == (bool(app), bool(app))


def test_xcodes_licence_is_the_one_preference_file_that_can_be_read():
    rules = [
        line for line in command(Policy())[1][2].splitlines() if "/Library/Preferences" in line
    ]
    assert rules == ['(allow file-read* (literal "/Library/Preferences/com.apple.dt.Xcode.plist"))']
