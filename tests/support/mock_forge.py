"""What the mocks of GitHub and GitLab share: a server on loopback that also serves git."""

import base64
import json
import os
import re
import subprocess
import threading
from datetime import UTC, datetime
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from tests.support.repos import Repo


def now():
    return datetime.now(UTC).isoformat()


class Refusal(Exception):
    def __init__(self, status, message, headers=None, errors=()):
        self.answer = status, {"message": message, "errors": list(errors)}, headers or {}


class MockForge:
    """A subclass has `answer(method, target, token, body)`, for a status, JSON and headers."""

    def __init__(self, tokens, git_user):
        self.tokens, self.served, self.home = tokens, {}, None
        self.calls = []
        """The method and the path of each call to the API."""
        self.refusals = []
        """Pairs of a pattern for "METHOD path" and a Refusal. Each is used once."""
        self.repositories = {}
        """Whether each is archived, by its name. Only the project's own has anything in it."""
        self.git_login = base64.b64encode(f"{git_user}:{tokens['moot']}".encode()).decode()
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._server.forge = self
        self.url = f"http://127.0.0.1:{self._server.server_port}"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=[0.02], daemon=True).start()
        return self

    def __exit__(self, *exception):
        self._server.shutdown()
        self._server.server_close()

    def receive(self, method, path):
        self.calls.append((method, path))
        for pair in self.refusals:
            if re.search(pair[0], f"{method} {path}"):
                self.refusals.remove(pair)
                raise pair[1]

    def tip(self, branch):
        found = self.home and self.home.repo.git(
            "for-each-ref", "--format=%(objectname)", f"refs/heads/{branch}"
        )
        if not found:
            raise Refusal(404, "Not Found")
        return found


class MockProject:
    """A private repository, with the methods of a project on the real Gitea.

    A subclass has `add(number, head, title, body, user, source, target)`, which opens a request
    or pushes to it, and `change(number, **fields)`, which sets fields of the forge's JSON.
    """

    def __init__(self, server, name, folder, files):
        self.server, self.name, self.repo = server, name, Repo(folder)
        self.url = f"{server.url}/{name}"
        self.base = self.repo.commit("Start", files)
        self._opened = {}
        server.served[f"/{name}"], server.home = self.repo, self
        server.repositories[name] = False

    def open(self, files, title="A change", body="", user="author", target="main"):
        """The first has the number 5, and the branch `change`."""
        number = max(self._opened, default=4) + 1
        branch = "change" if number == 5 else f"change-{number}"
        self.repo.git("switch", "--quiet", "--create", branch, target)
        self._opened[number] = title, body, user, branch, target
        self.push(number, files)
        return number

    def open_many(self, count, title="A change", user="author"):
        """Requests with a commit each, which adds one file. Returns their numbers."""
        first = max(self._opened, default=4) + 1
        numbers = range(first, first + count)
        stream = "".join(
            f"commit refs/heads/change-{n}\ncommitter T <t@example.invalid> {n} +0000\ndata 0\n"
            f"from {self.base}\nM 644 inline new_{n}.py\ndata <<END\nnumber = {n}\nEND\n\n"
            f"reset {self.head_ref.format(n)}\nfrom refs/heads/change-{n}\n\n"
            for n in numbers
        )
        command = ["git", "fast-import", "--quiet"]
        subprocess.run(command, cwd=self.repo.path, input=stream.encode(), check=True)
        heads = self.repo.git("rev-parse", *(f"change-{n}" for n in numbers)).split()
        for number, head in zip(numbers, heads, strict=True):
            self._opened[number] = title, "", user, f"change-{number}", "main"
            self.add(number, head, *self._opened[number])
        return list(numbers)

    def push(self, number, files):
        self.repo.git("switch", "--quiet", self._opened[number][3])
        head = self.repo.commit("Change", files)
        self.repo.git("update-ref", self.head_ref.format(number), head)
        self.add(number, head, *self._opened[number])
        return head

    def head(self, number):
        return self.repo.git("rev-parse", self._opened[number][3])


class _Handler(BaseHTTPRequestHandler):
    def serve(self):
        forge, given = self.server.forge, self.headers.get("authorization", "")
        sent = self.rfile.read(int(self.headers.get("content-length", 0)))
        name, is_git, rest = self.path.partition(".git/")
        if is_git and name in forge.served:
            allowed = given == f"Basic {forge.git_login}"
            return self._send(*self._git(name, rest, sent)) if allowed else self._send(401, b"", {})
        token = given.removeprefix("Bearer ")
        try:
            answer = forge.answer(self.command, self.path, token, json.loads(sent or "null"))
        except Refusal as refusal:
            answer = refusal.answer
        status, body, headers = answer
        return self._send(status, json.dumps(body).encode(), headers)

    do_GET = do_POST = do_PUT = do_PATCH = serve

    def _git(self, name, rest, sent):
        path, _, query = rest.partition("?")
        env = {
            "PATH": os.environ["PATH"],
            "GIT_PROJECT_ROOT": str(self.server.forge.served[name].path),
            "GIT_HTTP_EXPORT_ALL": "1",
            "PATH_INFO": f"/.git/{path}",
            "QUERY_STRING": query,
            "REQUEST_METHOD": self.command,
            "CONTENT_TYPE": self.headers.get("content-type", ""),
            "GIT_PROTOCOL": self.headers.get("git-protocol", ""),
            "HTTP_CONTENT_ENCODING": self.headers.get("content-encoding", ""),
        }
        output = subprocess.check_output(["git", "http-backend"], input=sent, env=env)
        head, _, content = output.partition(b"\r\n\r\n")
        return 200, content, dict(row.split(": ", 1) for row in head.decode().splitlines())

    def _send(self, status, content, headers):
        self.send_response(status)
        for name, value in (headers | {"content-length": len(content)}).items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(content)

    def log_message(self, *args):
        pass
