"""A commit status on GitLab, which is a job of one pipeline and gates only in the head pipeline."""

import re
from contextlib import suppress

from moot.forges.base import STATUS_NAME, Denied, Missing, Status, Unprocessable
from moot.forges.http import Api
from moot_orchestrator.changes.git import object_id
from moot_orchestrator.records import Record

_STATES = {"pending": "pending", "success": "success", "failure": "failed", "error": "failed"}
_REQUEST_REF = re.compile(r"refs/merge-requests/([0-9]+)/(head|merge|train)")


class _Pipeline(Record):
    id: int
    project_id: int
    sha: str
    ref: str
    status: str
    source: str = ""


class _MergeRequest(Record):
    sha: str | None
    source_branch: str
    source_project_id: int | None
    target_project_id: int
    head_pipeline: _Pipeline | None = None


class _Commit(Record):
    parent_ids: tuple[str, ...]


class _Job(Record):
    id: int
    status: str
    pipeline_id: int | None = None
    description: str | None = None
    target_url: str | None = None


def newest_pipelines(api: Api, project: str) -> dict[int | str, str]:
    """The id and state of the newest, by request's number or branch, among the last hundred."""
    found: dict[int | str, str] = {}
    with suppress(Denied):  # A project can turn CI off.
        for each in api.get(f"{project}/pipelines?per_page=100", list[_Pipeline]):
            named = _REQUEST_REF.fullmatch(each.ref)
            found.setdefault(int(named[1]) if named else each.ref, f"{each.id}:{each.status}")
    return found


class Gate:
    """The pipeline that now decides whether a commit of a merge request may be merged."""

    def __init__(self, api: Api, request_path: str, commit: str) -> None:
        self._api, self._commit = api, object_id(commit)
        self._request = request = api.get(request_path, _MergeRequest)
        head = request.head_pipeline
        head = head if head and self._tests_commit(head) else None
        own = None
        if head is None or head.source == "external":
            # GitLab names a new head pipeline only after a while. A status without a pipeline
            # makes an external one, which takes that place and hides the project's own.
            listed = api.get(f"{request_path}/pipelines", list[_Pipeline])
            newest = next((each for each in listed if each.source != "external"), None)
            own = newest if newest and self._tests_commit(newest) else None
        self._pipeline = head or own
        self._hidden = own if head else None
        home = request.source_project_id or request.target_project_id
        self._project = self._pipeline.project_id if self._pipeline else home

    def has(self, status: Status) -> bool:
        if self._pipeline is None:
            return False
        status, pipeline = self._allowed(status), self._pipeline
        path = f"/projects/{self._project}/repository/commits/{pipeline.sha}/statuses"
        try:
            jobs = list(
                self._api.pages(f"{path}?name={STATUS_NAME}&pipeline_id={pipeline.id}", _Job)
            )
        except Denied:  # A private fork. Setting the status gives the remedy.
            return False
        # Older versions do not filter by pipeline.
        own = (job for job in jobs if job.pipeline_id == pipeline.id)
        job = max(own, key=lambda job: job.id, default=None)
        return (
            job is not None
            and (job.status, job.description or "")
            == (_STATES[status.state], status.description(255))
            # A pending job keeps its link if the next state has none.
            and status.url in ("", job.target_url)
        )

    def set(self, status: Status) -> None:
        status = self._allowed(status)
        try:
            self._send(_STATES[status.state], status)
        except Unprocessable as error:
            if status.state != "pending" or "Cannot transition" not in str(error):
                raise
            # A pending job cannot be reworded. It can be ended, and a cancelled one blocks too.
            self._send("canceled", status)
            self._send("pending", status)

    def _tests_commit(self, pipeline: _Pipeline) -> bool:
        """Whether it runs on the commit, or on a trial merge of it."""
        named = _REQUEST_REF.fullmatch(pipeline.ref)
        if pipeline.sha == self._commit or not named or named[2] == "head":
            return pipeline.sha == self._commit
        if named[2] == "train":  # Its commit may be squashed. A push takes a request off the train.
            return self._request.sha == self._commit
        with suppress(Missing):
            path = f"/projects/{pipeline.project_id}/repository/commits/{pipeline.sha}"
            return self._commit in self._api.get(path, _Commit).parent_ids
        return False

    def _allowed(self, status: Status) -> Status:
        if status.state == "success" and self._hidden and self._hidden.status != "success":
            text = f"The review passed, but pipeline {self._hidden.id} has not. Run a new pipeline."
            return status.but(state="pending", text=text)
        return status

    def _send(self, state: str, status: Status) -> None:
        pipeline = self._pipeline
        ref, sha = (
            (pipeline.ref, pipeline.sha)
            if pipeline
            else (self._request.source_branch, self._commit)
        )
        body = {
            "name": STATUS_NAME,
            "state": state,
            "description": status.description(255),
            "target_url": status.url,
            "ref": ref,
            "pipeline_id": pipeline and pipeline.id,
        }
        given = {name: value for name, value in body.items() if value}
        try:
            self._api.request("POST", f"/projects/{self._project}/statuses/{sha}", given)
        except Denied as error:
            if self._project != self._request.target_project_id:
                raise Denied(
                    "This merge request is not gated: its pipeline is in a fork, where Moot may "
                    "not set a status. A member who has read its CI file can run a pipeline for "
                    "it in this project. Or make Moot's account a Developer of the fork."
                ) from error
            if "answered 403" not in str(error):
                raise
            raise Denied(
                f"GitLab refused the status on {ref}. Moot's account needs the role Developer, "
                f"and if {self._request.source_branch} is protected, the right to merge or push "
                "to it."
            ) from error
