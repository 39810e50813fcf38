"""GitHub's API on loopback, laid out as an Enterprise Server, for the repository `acme/shop`.

    with MockGitHub() as github:
        url = github.add_issue(7, "Title", "Body", comments=["First", "Second"])
        issue_text(url, github.keys())          # or: env=github.keys()

A pull request's diff comes from a real repository: see `add_pull`, or `project`. `permissions`
gives each user's role, and `enqueue` puts a request into the merge queue.
"""

import itertools
import re
import time
from urllib.parse import parse_qsl, unquote, urlencode, urlsplit

import jwt

from tests.support.mock_forge import MockForge, MockProject, Refusal, now

BODY_LIMIT = 65536
LOGINS = {"user-token": "maintainer", "actions-token": "github-actions[bot]", "read-token": "guest"}
LOGINS["installation-token"] = "moot-app[bot]"
PERMISSIONS = {"owner": "admin", "maintainer": "write", "author": "write", "stranger": "read"}
REPOSITORY = "/api/v3/repos/acme/shop"


def primary_limit(seconds):
    reset = {"x-ratelimit-remaining": 0, "x-ratelimit-reset": int(time.time() + seconds)}
    return Refusal(403, "API rate limit exceeded", reset)


def secondary_limit(retry_after=None):
    headers = {} if retry_after is None else {"retry-after": retry_after}
    return Refusal(403, "You have exceeded a secondary rate limit", headers)


class MockGitHub(MockForge):
    def __init__(self):
        super().__init__({"moot": "actions-token"}, "x-access-token")
        self.issues, self.pulls = {}, {}
        self.reviews, self.comments = [], []
        self.requests = []
        """Each one's method, path and token."""
        self.private = False
        self.permissions = dict(PERMISSIONS)
        self.author = None
        """A user's JSON, which then stands for the author of every request."""
        self.runs = []
        """Of workflows, as the API lists them."""
        self.queue = []
        """Each entry's number and commit. None stands for a server without merge queues."""
        self.hidden = set()
        """Paths whose diff is too large for GitHub to show."""
        self._ids = itertools.count(1000)
        self.links = self.url
        self.conversation, self.statuses, self.resolved = [], {}, set()
        """`statuses` has each commit's, oldest first."""
        self.app_key = None
        """The public key of the app 77."""

    def project(self, folder, files):
        return _Project(self, "acme/shop", folder, files)

    def keys(self, token="user-token"):
        return {"GITHUB_API_URL": f"{self.url}/api/v3"} | ({"GITHUB_TOKEN": token} if token else {})

    def add_issue(self, number, title, body, comments=()):
        posts = [{"body": text, "user": {"login": "reporter"}} for text in (body, *comments)]
        self.issues[number] = posts[0] | {"title": title}, posts[1:]
        return f"{self.url}/acme/shop/issues/{number}"

    def add_pull(self, number, repo, base, head, title="A change", body=None):
        """Open a pull request between two commits of a Repo, or push to it."""
        repo.git("update-ref", f"refs/pull/{number}/head", head)
        self.set_pull(number, repo, base, head, title=title, body=body)
        return f"{self.url}/acme/shop/pull/{number}"

    def set_pull(self, number, repo, base, head, source="change", target="main", **fields):
        home = {"full_name": "acme/shop", "clone_url": repo.path.as_uri()}
        pull = {"number": number, "state": "open", "user": _user("author"), **fields}
        pull |= {"html_url": f"{self.url}/acme/shop/pull/{number}", "updated_at": now()}
        pull["base"] = {"sha": base, "ref": target, "repo": home}
        pull["head"] = {"sha": head, "ref": source}
        self.pulls[number] = repo, pull

    def enqueue(self, number):
        """Returns the `merge_group` of the delivery. Its commit has only its request's tree."""
        repo, pull = self.pulls[number]
        target, head = pull["base"]["ref"], pull["head"]["sha"]
        base = self.queue[-1][1] if self.queue else self.tip(target)
        commit = repo.git("commit-tree", f"{head}^{{tree}}", "-p", base, "-p", head, "-m", "Merge")
        ref = f"refs/heads/gh-readonly-queue/{target}/pr-{number}-{base}"
        repo.git("update-ref", ref, commit)
        self.queue.append((number, commit))
        group = {"head_sha": commit, "head_ref": ref}
        return group | {"base_sha": base, "base_ref": f"refs/heads/{target}"}

    def add_review(self, number, login, body, comments=(), commit_id=""):
        review = {"id": next(self._ids), "pull": number, "user": _user(login), "body": body}
        review["submitted_at"] = self._touch(number)
        review["html_url"] = f"{self.url}/acme/shop/pull/{number}#pullrequestreview-{review['id']}"
        self.reviews.append(review | {"state": "COMMENTED", "commit_id": commit_id})
        self.comments += [
            review
            | dict.fromkeys(("created_at", "updated_at"), review["submitted_at"])
            | comment
            | {"id": next(self._ids), "pull_request_review_id": review["id"]}
            for comment in comments
        ]
        return self.reviews[-1]

    def add_comment(self, number, login, body):
        comment = {"id": next(self._ids), "pull": number, "user": _user(login), "body": body}
        comment |= dict.fromkeys(("created_at", "updated_at"), self._touch(number))
        comment["html_url"] = f"{self.url}/c"
        self.conversation.append(comment)
        return comment

    def add_reply(self, first, login, body):
        self.add_comment(first["pull"], login, body)
        self.comments.append(first | self.conversation.pop() | {"in_reply_to_id": first["id"]})
        return self.comments[-1]

    def rewrite(self, comment, body):
        """Edit a comment or a review, as any writer may."""
        comment |= {"body": body} | ({"updated_at": now()} if "updated_at" in comment else {})
        return comment

    def writes(self):
        return [(m, path) for m, path, _ in self.requests if m != "GET" and "graphql" not in path]

    def answer(self, method, target, token, body):
        path, query = urlsplit(target).path, dict(parse_qsl(urlsplit(target).query))
        self.requests.append((method, path, token))
        self.receive(method, path)
        if re.search("/installation$|/app/installations", path):
            assert jwt.decode(token, self.app_key, ["RS256"])["iss"] == "77"
            if method == "POST":
                assert body in ({"repositories": ["shop"]}, {"permissions": {"metadata": "read"}})
                return 201, {"token": "installation-token"}, {}
            suspended = {"id": 10, "suspended_at": now()}
            return 200, [{"id": 9}, suspended] if path.endswith("s") else {"id": 9}, {}
        if token not in LOGINS and (token or method != "GET"):
            raise Refusal(401, "Bad credentials" if token else "Requires authentication")
        if (method, path) == ("POST", "/api/graphql"):
            if "mergeQueue" in body["query"] and self.queue is None:
                return 200, {"errors": [{"message": "Field 'mergeQueue' doesn't exist"}]}, {}
            return 200, {"data": self._graphql(body, LOGINS[token])}, {}
        if path in ("/api/v3/user/repos", "/api/v3/installation/repositories"):
            if ("installation" in path) != (token == "installation-token"):
                raise Refusal(403, "Resource not accessible by integration")
            found = [{"full_name": n, "archived": old} for n, old in self.repositories.items()]
            status, page, more = self._page(found, path, query)
            return status, {"repositories": page} if "installation" in path else page, more
        if not path.lower().startswith(REPOSITORY + "/") or (self.private and not token):
            raise Refusal(404, "Not Found")
        if method != "GET" and token == "read-token":
            raise Refusal(403, "Resource not accessible by integration")
        if path == f"{REPOSITORY}/actions/runs":
            wanted = {name: query[name] for name in ("head_sha", "event") if name in query}.items()
            return 200, {"workflow_runs": [run for run in self.runs if wanted <= run.items()]}, {}
        parts = [int(p) if p.isdigit() else p for p in path[len(REPOSITORY) + 1 :].split("/")]
        found = self._route([method, *parts], LOGINS.get(token), body)
        return self._page(found, path, query) if isinstance(found, list) else (200, found, {})

    def _touch(self, number):
        when = now()
        if number in self.pulls:
            self.pulls[number][1]["updated_at"] = when
        return when

    def _pull(self, number):
        return self.pulls[number][1] | ({"user": self.author} if self.author else {})

    def _page(self, found, path, query):
        size, page = min(int(query.get("per_page", 30)), 100), int(query.get("page", 1))
        link = f'<{self.links}{path}?{urlencode(query | {"page": page + 1})}>; rel="next"'
        more = {"link": link} if page * size < len(found) else {}
        return 200, found[(page - 1) * size : page * size], more

    def _graphql(self, body, login):
        query = body["query"]
        if "viewer" in query:
            return {"viewer": {"login": login}}
        if "mergeQueue" in query:
            branch = body["variables"]["branch"]
            queued = [e for e in self.queue if self._pull(e[0])["base"]["ref"] == branch]
            nodes = [
                {"position": position, "pullRequest": {"number": number}}
                | {"headCommit": commit and {"oid": commit}}
                for position, (number, commit) in enumerate(queued, 1)
            ]
            return {"repository": {"mergeQueue": {"entries": {"nodes": nodes}} if nodes else None}}
        if query.startswith("mutation"):
            change = self.resolved.discard if "unresolve" in query else self.resolved.add
            return change(body["variables"]["id"])
        nodes = [
            {"id": f"T{n}", "isResolved": f"T{n}" in self.resolved}
            | {"comments": {"nodes": [{"fullDatabaseId": str(n)}]}}
            for n in (c["id"] for c in self.comments if "in_reply_to_id" not in c)
        ]
        threads = {"nodes": nodes, "pageInfo": {"hasNextPage": False, "endCursor": None}}
        return {"repository": {"pullRequest": {"reviewThreads": threads}}}

    def _route(self, request, login, body):
        match request:
            case "GET", "issues", number, "comments" if number in self.pulls:
                return [item for item in self.conversation if item["pull"] == number]
            case "POST", "issues", number, "comments":
                return self.add_comment(number, login, body["body"])
            case "POST", "pulls", _, "comments", wanted, "replies":
                [first] = [c for c in self.comments if c["id"] == wanted]
                return self.add_reply(first, login, body["body"])
            case "GET", "collaborators", name, "permission" if name in self.permissions:
                return {"permission": self.permissions[name]}
            case "GET", "git", "ref", "heads", *branch:
                return {"object": {"sha": self.tip(unquote("/".join(map(str, branch))))}}
            case "POST", "statuses", commit:
                if not re.fullmatch("[\0-\uffff]{0,140}", body.get("description", "")):
                    raise Refusal(422, "Validation Failed")
                self.statuses.setdefault(commit, []).append(body)
                return body
            case "GET", "commits", commit, "statuses":
                return self.statuses.get(commit, [])[::-1]
            case "GET", "issues", number if number in self.issues:
                return self.issues[number][0]
            case "GET", "issues", number, "comments" if number in self.issues:
                return self.issues[number][1]
            case "GET", "pulls", number if number in self.pulls:
                return self._pull(number)
            case "GET", "pulls":
                pulls = map(self._pull, sorted(self.pulls, reverse=True))
                return [pull for pull in pulls if pull["state"] == "open"]
            case "GET", "pulls", number, "files" if number in self.pulls:
                return self._files(number)
            case "GET", "pulls", number, "reviews" | "comments" as kind:
                return [item for item in getattr(self, kind) if item["pull"] == number]
            case "POST", "pulls", number, "reviews":
                return self._create_review(number, login, body)
            case "PATCH", "issues", "comments", wanted:
                return self._edit(self.conversation, wanted, login, body)
            case "PUT", "pulls", _, "reviews", wanted:
                return self._edit(self.reviews, wanted, login, body)
            case "PATCH", "pulls", "comments", wanted:
                return self._edit(self.comments, wanted, login, body)
        raise Refusal(404, "Not Found")

    def _files(self, number, commit=None):
        repo, pull = self.pulls[number]
        span, files = f"{pull['base']['sha']}...{commit or pull['head']['sha']}", []
        for name in filter(None, repo.git("diff", "--name-only", "-z", span).split("\0")):
            _, at, hunks = repo.git("diff", span, "--", name).partition("\n@@")
            patch = {"patch": at[1:] + hunks} if at and name not in self.hidden else {}
            files.append({"filename": name} | patch)
        return files

    def _create_review(self, number, login, body):
        if body.get("event") != "COMMENT" or not body.get("body"):
            raise Refusal(422, "Unprocessable Entity", errors=["A comment review needs a body"])
        lines = set()
        for file in self._files(number, body.get("commit_id")):
            line = 0
            for row in file.get("patch", "").split("\n"):
                if row.startswith("@@"):
                    line = int(row.split()[2].split(",")[0])
                elif row.startswith((" ", "+")):
                    lines.add((file["filename"], line, "RIGHT"))
                    line += 1
        comments = body.get("comments", [])
        for item in (body, *comments):
            _check_size(item)
        if any((c["path"], c["line"], c.get("side", "RIGHT")) not in lines for c in comments):
            raise Refusal(422, "Unprocessable Entity", errors=["Line could not be resolved"])
        return self.add_review(number, login, body["body"], comments, body.get("commit_id"))

    def _edit(self, items, wanted, login, body):
        item = next((item for item in items if item["id"] == wanted), None)
        if item is None or item["user"]["login"] != login:
            raise Refusal(404, "Not Found")
        _check_size(body)
        return self.rewrite(item, body["body"])


def _user(login):
    return {"login": login, "type": "Bot" if login.endswith("[bot]") else "User"}


def _check_size(item):
    if len(item["body"]) > BODY_LIMIT:
        error = {
            "field": "body",
            "message": f"body is too long (maximum is {BODY_LIMIT} characters)",
        }
        raise Refusal(422, "Validation Failed", errors=[error])


class _Project(MockProject):
    head_ref = "refs/pull/{}/head"

    def add(self, number, head, title, body, user, source, target):
        fields = {"title": title, "body": body, "user": _user(user)}
        self.server.set_pull(number, self.repo, self.base, head, source, target, **fields)

    def change(self, number, **fields):
        self.server.pulls[number][1].update(fields, updated_at=now())

    def say(self, number, text, user="maintainer", at=None):
        if at is None:
            return self.server.add_comment(number, user, text)
        first = next(
            c for c in self.server.comments if (c["pull"], c["path"], c["line"]) == (number, *at)
        )
        return self.server.add_reply(first, user, text)

    def status(self, commit):
        """The commit's latest, or None."""
        given = self.server.statuses.get(commit)
        return given and {"status": given[-1]["state"], "target_url": ""} | given[-1]
