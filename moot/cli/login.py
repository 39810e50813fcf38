"""`moot login`: the browser signs in through the forge, and hands the result to this command."""

import hashlib
import os
import queue
import secrets
import sys
import threading
import webbrowser
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

from moot.cli.output import say
from moot_orchestrator.config.settings import Settings
from moot_orchestrator.errors import ConfigError

WAIT_SECONDS = 900


def login() -> None:
    """Sign in to the server at MOOT_URL through your forge, for all later commands."""
    from moot.clients import logins
    from moot.clients.remote import SigningIn

    settings = Settings.load()
    if not settings.url:
        raise ConfigError("Set MOOT_URL to your team's server, such as https://moot.example.com.")
    server, verifier = SigningIn(settings.url), secrets.token_hex(32)
    arrived: queue.Queue[dict[str, str]] = queue.Queue()

    def take(address: str) -> bool:
        query = dict(parse_qsl(urlsplit(address.strip()).query))
        if whole := query.keys() >= {"forge", "code"}:
            arrived.put(query)
        return whole

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self) -> None:
            self.send_response(200)
            self.send_header("Content-Type", "text/plain")
            self.end_headers()
            self.wfile.write(b"Go back to the terminal. You can close this page.\n")
            take(self.path)

        def log_message(self, format: str, *args: object) -> None:
            """The address holds the code."""

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as listener:
        link = server.link(listener.server_port, hashlib.sha256(verifier.encode()).hexdigest())
        say(f"Open this in a browser:\n\n{link}\n")
        say("If that is on another machine, it ends at a page that fails. Paste its address here.")
        threading.Thread(target=listener.serve_forever, daemon=True).start()
        # Unbuffered, as a thread that holds the lock of sys.stdin would keep Python from ending.
        pasted = open(sys.stdin.fileno(), "rb", buffering=0, closefd=False)  # noqa: SIM115
        lines = (line.decode(errors="replace") for line in pasted)
        threading.Thread(target=lambda: any(map(take, lines)), daemon=True).start()
        if sys.stderr.isatty() and (sys.platform == "darwin" or _has_display()):
            webbrowser.open(link)
        try:
            query = arrived.get(timeout=WAIT_SECONDS)
        except queue.Empty:
            raise ConfigError("Nobody signed in. Run `moot login` again.") from None
        finally:
            listener.shutdown()
    granted = server.redeem(query["forge"], query["code"], verifier)
    logins.keep(server.where, granted.token)
    say(f"You are signed in to {server.where} as {granted.name}.")
    if settings.token:
        say("MOOT_TOKEN is set, and takes the place of this sign-in until you unset it.")


def _has_display() -> bool:
    """Without one, `webbrowser` would start a text browser in this terminal."""
    return bool(os.environ.get("DISPLAY") or os.environ.get("WAYLAND_DISPLAY"))
