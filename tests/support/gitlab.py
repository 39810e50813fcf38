"""GitLab's API on loopback, for the project `acme/web/shop`.

`access` gives each user's level. `project.pipeline` starts a pipeline, and `project.fork` moves a
request's branch to a fork. Statuses follow GitLab's Ci::CreateCommitStatusService.
"""

import itertools
import re
from urllib.parse import parse_qsl, unquote, urlencode, urlsplit

from tests.support.mock_forge import MockForge, MockProject, Refusal, now

HOME, FORK = 1, 2
PROJECTS = {"acme%2Fweb%2Fshop": HOME, str(HOME): HOME, str(FORK): FORK}
USERS = {"project_1_bot_a": 1, "maintainer": 2, "stranger": 3, "author": 4, "developer": 5}
ACCESS = {"project_1_bot_a": 30, "maintainer": 40, "stranger": 20, "author": 30, "developer": 30}
BOT = "project_1_bot_a"


def _user(name):
    return {"id": USERS[name], "username": name}


class MockGitLab(MockForge):
    def __init__(self):
        super().__init__({"moot": "bot-token"}, "oauth2")
        self.requests, self.threads, self.quick_actions = {}, [], []
        self.pipelines, self.statuses = [], {}
        """`statuses` has each commit's, oldest first."""
        self.access = dict(ACCESS)
        self.protected = set()
        """Branches to which only a Maintainer may merge or push."""
        self.writes_to_fork = False
        self.page_size = 3
        """Small, so that every list has several pages."""
        self._ids = itertools.count(100)

    def project(self, folder, files):
        return _Project(self, "acme/web/shop", folder, files)

    def add_pipeline(self, project, sha, ref, source, own=None):
        """`own` is the state of its jobs other than Moot's."""
        pipeline = {"id": next(self._ids), "project_id": project, "sha": sha, "ref": ref}
        self.pipelines.append(pipeline | {"source": source, "own": own, "status": own})
        return self.pipelines[-1]

    def add_note(self, number, user, body, thread=None, position=None):
        self.requests[number]["user_notes_count"] += 1
        self.requests[number]["updated_at"] = now()
        if thread is None:
            self.threads.append(thread := {"id": f"t{next(self._ids)}", "iid": number, "notes": []})
            thread["position"] = position
        note = {"id": next(self._ids), "author": _user(user), "system": False}
        note["created_at"] = now()
        note |= {"type": "DiffNote", "resolved": False} if thread["position"] else {"type": None}
        thread["notes"].append(note)
        return self._write(note, body)

    def answer(self, method, target, token, body):
        path, query = urlsplit(target).path, dict(parse_qsl(urlsplit(target).query))
        self.receive(method, path)
        if token != self.tokens["moot"]:
            raise Refusal(401, "401 Unauthorized")
        match [method, *path.split("/")[3:]]:
            case "GET", "user":
                found = _user(BOT)
            case "GET", "projects" if query["membership"] == "true":
                shown = (
                    n for n, old in self.repositories.items() if not old or "archived" not in query
                )
                found = [{"path_with_namespace": name} for name in shown]
            case _, "projects", project, "merge_requests", number, *rest if (
                PROJECTS.get(project) == HOME and int(number) in self.requests
            ):
                found = self._route_request([method, *rest], int(number), query, body)
            case _, "projects", project, *rest if project in PROJECTS:
                found = self._route([method, *rest], PROJECTS[project], query, body)
            case _:
                raise Refusal(404, "404 Not found")
        if not isinstance(found, list):
            return 200, found, {}
        size = int(query.get("per_page", 20))
        size = size if path.endswith("/pipelines") else min(size, self.page_size)
        page = int(query.get("page", 1))
        link = {"link": f'<{self.url}{path}?{urlencode(query | {"page": page + 1})}>; rel="next"'}
        return 200, found[(page - 1) * size : page * size], link if page * size < len(found) else {}

    def _route(self, request, project, query, body):
        levels = {str(USERS[name]): level for name, level in self.access.items()}
        match request:
            case "GET", "members", "all", user if user in levels:
                return {"access_level": levels[user], "state": "active"}
            case "GET", "repository", "branches", name:
                return {"commit": {"id": self.tip(unquote(name))}}
            case "GET", "repository", "commits", commit:
                return {"parent_ids": self.home.repo.git("rev-parse", f"{commit}^@").split()}
            case "GET", "repository", "commits", commit, "statuses":
                jobs = self.statuses.get(commit, ())
                return [job for job in jobs if job["project"] == project and not job["retried"]]
            case "POST", "statuses", commit:
                return self._set_status(project, commit, body)
            case "GET", "pipelines":
                return [each for each in self.pipelines[::-1] if each["project_id"] == project]
            case "GET", "merge_requests":
                return [
                    {k: v for k, v in each.items() if k not in ("diff_refs", "head_pipeline")}
                    for each in reversed(self.requests.values())
                    if each["state"] == query["state"]
                ]
        raise Refusal(404, "404 Not found")

    def _route_request(self, request, number, query, body):
        threads = {thread["id"]: thread for thread in self.threads if thread["iid"] == number}
        notes = {str(note["id"]): note for thread in threads.values() for note in thread["notes"]}
        match request:
            case ["GET"]:
                return self.requests[number]
            case "GET", "pipelines":
                refs = f"refs/merge-requests/{number}/", self.requests[number]["source_branch"]
                newest = self.pipelines[::-1]
                own = [each for each in newest if each["ref"].startswith(refs[0])]
                return own + [each for each in newest if each["ref"] == refs[1]]
            case "GET", "diffs":
                if int(query.get("per_page", 20)) > 30:
                    raise Refusal(500, "500 Internal Server Error")
                return self._diffs(number)
            case "GET", "discussions":
                return list(threads.values())
            case "POST", "discussions":
                self._check(number, body["position"])
                self.add_note(number, BOT, body["body"], position=body["position"])
                return self.threads[-1]
            case "POST", "discussions", thread, "notes":
                return self.add_note(number, BOT, body["body"], threads[thread])
            case "PUT", "discussions", thread:
                for note in threads[thread]["notes"]:
                    note["resolved"] = body["resolved"]
                return threads[thread]
            case "POST", "notes":
                return self.add_note(number, BOT, body["body"])
            case "PUT", "notes", note:
                return self._write(notes[note], body["body"])
        raise Refusal(404, "404 Not found")

    def _set_status(self, project, commit, body):
        state, ref = body["state"], body["ref"]
        assert state in ("pending", "success", "failed", "canceled")
        assert len(body.get("description", "")) <= 255
        barred = ref in self.protected and self.access[BOT] < 40
        if barred or (project == FORK and not self.writes_to_fork):
            raise Refusal(403, "403 Forbidden")
        matching = [
            each
            for each in self.pipelines
            if (each["project_id"], each["sha"], each["ref"]) == (project, commit, ref)
            if body.get("pipeline_id") in (None, each["id"])
        ]
        pipeline = matching[-1] if matching else self.add_pipeline(project, commit, ref, "external")
        jobs = self.statuses.get(commit, [])
        job = next((j for j in jobs[::-1] if j["pipeline_id"] == pipeline["id"]), None)
        if job and job["status"] == state == "pending":
            raise Refusal(400, "Cannot transition status via :enqueue from :pending")
        if job and job["status"] != "pending":
            job["retried"] = True
        if not job or job["retried"]:
            job = {"id": next(self._ids), "pipeline_id": pipeline["id"], "project": project}
            job |= {"retried": False, "target_url": None} | body | {"status": state}
            self.statuses[commit] = [*jobs, job]
        job |= body | {"status": state}
        pipeline["status"] = state if pipeline["own"] in (None, "success") else pipeline["own"]
        for each in self.requests.values():
            if (each["source_project_id"], each["source_branch"], each["sha"]) == (
                project,
                ref,
                commit,
            ):
                each["head_pipeline"] = pipeline
        return job

    def _write(self, note, body):
        self.quick_actions += re.findall(r"(?m)^/(?:approve|merge)\b", body)
        note["body"] = body
        return note

    def _diffs(self, number):
        git, span = self.home.repo.git, f"{self.home.base}...{self.requests[number]['sha']}"
        return [
            {"old_path": name, "new_path": name}
            | {"diff": "@@" + git("diff", span, "--", name).partition("\n@@")[2] + "\n"}
            for name in git("diff", "--name-only", span).splitlines()
        ]

    def _check(self, number, position):
        """An added line has only a new number, and an unchanged one has both."""
        [diff] = [
            each["diff"] for each in self._diffs(number) if each["new_path"] == position["new_path"]
        ]
        places = []
        for row in diff.splitlines():
            if start := re.match(r"@@ -(\d+)\S* \+(\d+)", row):
                old, new = (itertools.count(int(first)) for first in start.groups())
            else:
                places.append((row[0] != "+" and next(old), row[0] != "-" and next(new)))
        refs = self.requests[number]["diff_refs"]
        named = refs.items() <= position.items() and position["old_path"]
        if not named or (position.get("old_line", False), position["new_line"]) not in places:
            raise Refusal(400, '400 Bad request - Note {:line_code=>["must be a valid line code"]}')


class _Project(MockProject):
    head_ref = "refs/merge-requests/{}/head"

    def add(self, number, head, title, body, user, source, target):
        opened = {
            "iid": number,
            "title": title,
            "description": body,
            "web_url": f"{self.url}/-/merge_requests/{number}",
            "state": "opened",
            "author": _user(user),
            "source_branch": source,
            "target_branch": target,
            "source_project_id": HOME,
            "target_project_id": HOME,
            "user_notes_count": 0,
            "head_pipeline": None,
        }
        refs = {"base_sha": self.base, "start_sha": self.base, "head_sha": head}
        pushed = {"sha": head, "diff_refs": refs, "updated_at": now()}
        self.server.requests[number] = self.server.requests.get(number, opened) | pushed

    def change(self, number, **fields):
        self.server.requests[number].update(fields, updated_at=now())

    def fork(self, number):
        self.change(number, source_project_id=FORK)

    def pipeline(self, number, state="success", kind="head", project=None):
        """Start a head pipeline. `kind` is `branch`, `head`, or `merge` for merged results."""
        request = self.server.requests[number]
        sha, ref, source = request["sha"], request["source_branch"], "push"
        if kind != "branch":
            ref, source = f"refs/merge-requests/{number}/{kind}", "merge_request_event"
        if kind == "merge":
            parents = "-p", self.base, "-p", sha
            sha = self.repo.git("commit-tree", f"{sha}^{{tree}}", *parents, "-m", "Merge")
        project = project or request["source_project_id"]
        request["head_pipeline"] = self.server.add_pipeline(project, sha, ref, source, state)
        return request["head_pipeline"]

    def say(self, number, text, user="maintainer", at=None):
        placed = (t for t in self.server.threads if at and t["position"] and t["iid"] == number)
        thread = next((t for t in placed if t["position"]["new_line"] == at[1]), None)
        return self.server.add_note(number, user, text, thread)

    def status(self, commit):
        """The commit's latest, or None. Of a request's head, only that in its head pipeline."""
        jobs = self.server.statuses.get(commit, [])
        for request in list(self.server.requests.values()):
            if request["sha"] == commit and (head := request["head_pipeline"]):
                trial = head["ref"].endswith("/merge")
                jobs = self.server.statuses.get(head["sha"] if trial else commit, [])
                jobs = [job for job in jobs if job["pipeline_id"] == head["id"]]
        return jobs[-1] if jobs else None
