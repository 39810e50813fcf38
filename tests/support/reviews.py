"""Reviews of a real repository in this process, on a real store, with scripted replies."""

import contextlib

from moot.testing import Driver
from moot_orchestrator.store.redis import RedisStore
from moot_orchestrator.store.sqlite import SqliteStore
from tests.support.cluster import Cluster
from tests.support.repos import Repo

SEATS = ("executor", "auditor", "architect")
CONFIG = "".join(f'[seats.{seat}]\nagent = "scripted"\nretries = 0\n' for seat in SEATS)


class Reviews(contextlib.ExitStack):
    """Starts on the branch `feature`. Two users share the store, and nothing is reused."""

    def __init__(self, folder, store, base):
        super().__init__()
        self.repo = Repo(folder / "repo")
        self.repo.commit(f"Start {folder}", base)
        self.repo.git("switch", "--quiet", "--create", "feature")
        self.asked = []
        self._drivers = {
            user: self.enter_context(
                Driver({}, config=CONFIG, repo=self.repo.path, user=user, store=store)
            )
            for user in ("me", "teammate")
        }
        self.driver = self._drivers["me"]
        self.client = self.driver._service.client

    def review(self, reply, seats=SEATS[:1], user="me", **options):
        driver = self._drivers[user]
        driver.replies, driver.asked = reply, []
        report = driver.run("changeset", seats=seats, no_cache=True, **options)
        self.asked = driver.asked
        assert report.state == "finished", report.detail
        return report


TOTAL = "def total(prices):\n    return sum(prices)\n"
REFUTED = {"status": "refuted", "reason": "It cannot happen"}
CONFIRMED = {"status": "confirmed", "reason": "It is so"}


def function(name, guard=""):
    body = f"    xs = list(xs)\n    n = len(xs){guard}\n    return total(xs) / n\n"
    return f"\n\ndef {name}(xs):\n{body}"


MEAN = TOTAL + function("mean")
MENDED = TOTAL + function("mean", " or 1")


@contextlib.contextmanager
def open_store(kind, folder):
    with contextlib.ExitStack() as stack:
        if kind == "redis":
            store = RedisStore(stack.enter_context(Cluster(folder / "redis")).url)
        else:
            store = SqliteStore(folder / "moot.db")
        yield stack.enter_context(contextlib.closing(store))


def claims(moot, severity="major", words="Divides by zero"):
    """One for each division whose divisor is not guarded."""
    found = []
    for file in moot.repo.path.glob("*.py"):
        lines = file.read_text().split("\n")
        found += [
            {"file": file.name, "line": n, "severity": severity, "claim": words}
            for n, text in enumerate(lines, 1)
            if text.endswith("/ n") and "or 1" not in lines[n - 2]
        ]
    return found


def review(moot, findings=(), verifier=REFUTED, same=False, **options):
    def reply(question):
        if question.role == "review":
            return {"findings": list(findings)}
        if question.role == "collapse":
            ids = [claim["id"] for claim in question.data["claims"]]
            return {"groups": [ids] if same and "recognise" in question.key else []}
        if question.role == "rebuttal":
            return {"stands": True, "argument": "It stands"}
        return verifier(question) if callable(verifier) else verifier

    return moot.review(reply, **options)


def blocked(moot, **options):
    report = review(moot, claims(moot), CONFIRMED, **options)
    assert report.verdict == "REVISE"
    return report
