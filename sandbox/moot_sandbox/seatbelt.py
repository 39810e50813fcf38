"""The sandbox-exec backend, for macOS: the host's paths, under a profile that denies the rest."""

import sys
from collections.abc import Iterable
from pathlib import Path

from moot_sandbox.host import HostSandbox
from moot_sandbox.interface import Policy, SandboxError

PROGRAM = "/usr/bin/sandbox-exec"
XCODE_LINK = Path("/private/var/db/xcode_select_link")

BASE = """\
(version 1)
(deny default)

(allow process-exec process-fork)
(allow signal process-info* (target same-sandbox))
(allow ipc-posix-sem)
(allow iokit-open (iokit-registry-entry-class "RootDomainUserClient"))
(allow mach-lookup
  (global-name "com.apple.system.opendirectoryd.libinfo")
  (global-name "com.apple.PowerManagement.control"))

; Codex exits unless it can look for managed preferences. Those of other programs stay closed.
(allow mach-lookup
  (global-name "com.apple.cfprefsd.daemon") (global-name "com.apple.cfprefsd.agent")
  (local-name "com.apple.cfprefsd.agent"))
(allow ipc-posix-shm-read* (ipc-posix-name-prefix "apple.cfprefs."))
(allow user-preference-read (preference-domain "com.openai.codex"))

; Not all of kern, which also gives other processes' arguments and environment.
(allow sysctl-read
  (sysctl-name-prefix "hw.") (sysctl-name-prefix "machdep.cpu.")
  (sysctl-name-prefix "kern.os") (sysctl-name-prefix "kern.max")
  (sysctl-name-prefix "kern.proc.pid.") (sysctl-name-prefix "kern.proc.pgrp.")
  (sysctl-name "kern.argmax") (sysctl-name "kern.hostname") (sysctl-name "kern.ngroups")
  (sysctl-name "kern.secure_kernel") (sysctl-name "kern.usrstack64") (sysctl-name "kern.version")
  (sysctl-name "sysctl.proc_cputype") (sysctl-name "vm.loadavg"))

; Not all of /System, whose Volumes hold the user's data.
(allow file-read* file-map-executable
  (subpath "/usr") (subpath "/bin") (subpath "/sbin") (subpath "/opt/homebrew")
  (subpath "/System/Library") (subpath "/System/Cryptexes")
  (subpath "/System/Volumes/Preboot/Cryptexes") (subpath "/Library/Apple")
  (subpath "/Library/Developer/CommandLineTools") (subpath "/Applications/Xcode.app")
  (subpath "/private/var/db/dyld") (subpath "/private/var/db/timezone")
  (subpath "/private/var/select") (subpath "/private/etc/ssl"))
; With a full Xcode, git and python3 in /usr/bin first look whether its licence was accepted.
(allow file-read* (literal "/Library/Preferences/com.apple.dt.Xcode.plist"))
; Checkouts, Homebrew's databases, and the settings of its services.
(deny file-read* (subpath "/usr/local/src") (subpath "/usr/local/var")
  (subpath "/opt/homebrew/var") (subpath "/opt/homebrew/etc"))
(allow file-read*
  (subpath "/opt/homebrew/etc/ca-certificates")
  (regex #"^/opt/homebrew/etc/openssl@[0-9.]+/(cert[.]pem|openssl[.]cnf)$"))
; The loader opens the root folder itself.
(allow file-read*
  (literal "/") (literal "/private/etc/localtime") (literal "/private/etc/hosts")
  (literal "/private/var/db/xcode_select_link") (literal "/dev/random") (literal "/dev/urandom"))
(allow file-read-metadata (vnode-type DIRECTORY) (literal "/etc") (literal "/tmp") (literal "/var"))
(allow file-read* file-write-data file-ioctl
  (literal "/dev/null") (literal "/dev/zero") (subpath "/dev/fd"))
(allow file-read-metadata (literal "/dev/stdin") (literal "/dev/stdout") (literal "/dev/stderr"))

; Some agents run each command on a new terminal. The extension leaves out the user's terminals.
(allow pseudo-tty)
(allow file-read* file-write* file-ioctl
  (literal "/dev/ptmx")
  (require-all (regex #"^/dev/ttys[0-9]+$") (extension "com.apple.sandbox.pty")))
"""

NETWORK = """\
(allow network-outbound (remote ip "*:*") (literal "/private/var/run/mDNSResponder"))
(allow network-bind network-inbound (local ip "*:*"))
(allow system-socket (socket-domain AF_UNIX)
  (require-all (socket-domain AF_SYSTEM) (socket-protocol 2)))
(allow sysctl-read (sysctl-name-prefix "net.routetable."))
(allow file-read* (literal "/private/etc/resolv.conf") (literal "/private/var/run/resolv.conf"))
(allow mach-lookup
  (global-name "com.apple.SystemConfiguration.DNSConfiguration")
  (global-name "com.apple.SystemConfiguration.configd"))
"""
# This service fetches what a certificate points to, so it is a narrow way to the network.
TRUST = '(allow mach-lookup (global-name "com.apple.trustd.agent"))'


class Seatbelt:
    name = "sandbox-exec"
    moves_paths = False

    def open(self, policy: Policy) -> "SeatbeltSandbox":
        return SeatbeltSandbox(policy)


def find(image: str | None, memory_mb: int, processes: int) -> Seatbelt:
    if sys.platform != "darwin":
        raise SandboxError("sandbox-exec runs only on macOS.")
    return Seatbelt()


def _xcode() -> list[Path]:
    """The selected Xcode, under any name. /usr/bin/git, make and python3 only pass on to it."""
    return [folder for folder in XCODE_LINK.resolve().parents if folder.suffix == ".app"][:1]


class SeatbeltSandbox(HostSandbox):
    def confine(self, argv: list[str], home: str, tmp: str) -> list[str]:
        rules = [BASE]
        definitions: list[str] = []

        def parameters(paths: Iterable[Path | str]) -> list[str]:
            """Paths go in as parameters, so that no character of theirs is read as a rule."""
            first = len(definitions)
            for path in paths:
                definitions.append(f"-DP{len(definitions)}={path}")
            return [f'(param "P{number}")' for number in range(first, len(definitions))]

        readable: list[Path | str] = [self.files, *self.mounts.paths, *_xcode()]
        readable += filter(None, [self.beside])
        writable: list[Path | str] = [home, tmp]
        (writable if self.policy.writable else readable).append(self.workdir)
        for path in parameters(readable):
            rules.append(f"(allow file-read* file-map-executable (subpath {path}))")
        for path in parameters(self.mounts.links):
            rules.append(f"(allow file-read* (literal {path}))")
        for path in parameters(writable):
            rules.append(f"(allow file-read* file-map-executable file-write* (subpath {path}))")
            # Swapped for a link, the folder would lead Moot itself somewhere else.
            rules.append(f"(deny file-write-unlink (literal {path}))")
        for path in parameters(self.policy.hidden):
            rules.append(f"(deny file-read* (subpath {path}))")
        if self.policy.network or self.policy.checks_certificates:
            rules.append(TRUST)
        if self.policy.network:
            rules.append(NETWORK)
        elif self.gateway:
            port = self.gateway.rpartition(":")[2]
            rules.append(f'(allow network-outbound (remote ip "localhost:{port}"))')
        return [PROGRAM, "-p", "\n".join(rules), *definitions, "--", *argv]
