"""A history with planted defects, and a command agent whose seats behave as their names say."""

import json

AGENT = """
def review(seat, name):
    planted = name.startswith("bug")
    def found(severity="major", words=""):
        return [claim(f"{name} divides by zero{words}", 2, severity, name)] if planted else []
    return {
        "all": found(),
        "none": [],
        "noise": [claim("The name is too short", 1, "major", name)],
        "even": found() if int(name[-4]) % 2 == 0 else [],
        "odd": found() if int(name[-4]) % 2 else [],
        "slight": found("minor"),
        "doubted": found(words=", perhaps"),
        "wild": [claim("It leaks memory, perhaps", 1, "major", name)],
    }[seat]

def reply(step, prompt):
    role = step["role"]
    while flag(f"hold-{role}"):
        time.sleep(0.05)
    if flag(f"fail-{role}") or flag("-".join(["fail", *step["files"]])):
        sys.exit("out of order")
    if role == "review":
        return {"findings": review(step["seat"], step["files"][0])}
    if role == "match":
        name = step["defect"].split(".py")[0].split()[-1]
        return {"ids": [c["id"] for c in step["claims"] if f"{name}.py divides" in c["claim"]]}
    if role == "verify":
        doubted = "perhaps" in step["claims"][0]["claim"]
        return {"status": "refuted" if doubted else "confirmed", "reason": "Read it"}
    return {"groups": []} if role == "collapse" else {"stands": True, "argument": "Granted"}
"""
SEATS = ("all", "none", "noise", "even", "odd", "slight", "doubted", "wild")
GUARDED = "def mean(xs):\n    return sum(xs) / max(len(xs), 1)\n"
BROKEN = "def mean(xs):\n    return sum(xs) / len(xs)\n"


def plant(moot, defects=2, controls=1):
    """Commit the changes and their fixes, and return a file of the cases."""
    repo, cases = moot.repo, []
    repo.commit("Add the mean")
    names = [f"bug{n}.py" for n in range(defects)] + [f"fine{n}.py" for n in range(controls)]
    for name in names:
        base, planted = repo.git("rev-parse", "HEAD"), name.startswith("bug")
        head = repo.commit(f"Add {name}", {name: BROKEN if planted else GUARDED})
        known = [{"file": name, "line": 2, "description": f"Mend the empty list in {name}"}]
        cases.append({"id": name, "base": base, "head": head, "defects": known if planted else []})
    for case in cases[:defects]:
        message = f"{case['defects'][0]['description']}\n\nFixes: {case['head'][:12]}"
        repo.commit(message, {case["id"]: GUARDED})
    file = moot.folder / "cases.json"
    file.write_text(json.dumps({"cases": cases}))
    return file


def seat_panels(moot, **presets):
    """Each seat is also a preset of its name."""
    moot.script(AGENT, seats=SEATS, retries=0)
    for name, seats in ({seat: [seat] for seat in SEATS} | presets).items():
        moot.configure(f"[presets.{name}]\nseats = {json.dumps(seats)}")


def evaluate(moot, cases, presets, *flags):
    chosen = [word for name in presets.split() for word in ("--preset", name)]
    return moot.json("eval", "run", cases, *chosen, *flags)


def counts(share):
    return share["count"], share["total"]


def runs_of(done):
    return [(c["run"], c["match_run"]) for panel in done.report["panels"] for c in panel["cases"]]
