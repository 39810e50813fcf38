"""Checks Moot's counting against the figures that Martian publishes. No model is called.

    git clone https://github.com/withmartian/code-review-benchmark
    python -m benchmarks.martian code-review-benchmark

Each tool's recorded comments and matches stand in for a panel's findings and its judge.
"""

import json
import sys
from pathlib import Path

from moot.service.evaluation.martian import read_golden
from moot.service.evaluation.scoring import score_panel
from tests.support.trials import finding, trial


def replayed(case, recorded):
    """The trial that Moot would hold if it had made these comments, and got these matches."""
    matched = {one["golden_comment"].strip(): one for one in recorded["true_positives"]}
    texts = [one["matched_candidate"] for one in matched.values()]
    texts += [one["candidate"] for one in recorded["false_positives"]]
    matches = [
        [matched[defect.description]["matched_candidate"]] if defect.description in matched else []
        for defect in case.defects
    ]
    texts = list(dict.fromkeys(texts))
    # Of the other comments that their judge let pass, as duplicates, only the number is recorded.
    if found := next(filter(None, matches), None):
        duplicates = [f"Duplicate {n}" for n in range(recorded["total_candidates"] - len(texts))]
        found += duplicates
        texts += duplicates
    return trial(list(map(finding, texts)), matches, case=case)


def main(checkout):
    cases, offline, wrong = read_golden(checkout), checkout / "offline", 0
    print(f"{len(cases)} pull requests, {sum(len(case.defects) for case in cases)} comments")
    dashboard = json.loads((offline / "analysis" / "benchmark_dashboard.json").read_text())
    for judge, published in dashboard["models"].items():
        records = json.loads((offline / "results" / judge / "evaluations.json").read_text())
        for tool, figures in published["overall_metrics"].items():
            done = [(c, records[c.url][tool]) for c in cases if tool in records.get(c.url, ())]
            trials = [replayed(case, record) for case, record in done if not record.get("skipped")]
            for profile, score in score_panel(tool, trials).martian_profiles.items():
                # Before the profiles, a tool had one set of figures, and no F2.
                given = figures.get(profile, figures)
                names = [name for name in ("precision", "recall", "f1", "f2") if name in given]
                ours = [round(100 * getattr(score, name), 1) for name in names]
                theirs = [given[name] for name in names]
                wrong += ours != theirs
                verdict = "as published" if ours == theirs else f"NOT {theirs}"
                print(f"{judge} {tool} {profile}: {ours} {verdict}")
    return bool(wrong)


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1])))
