"""What a verifier is sent beside 30 kB of guidance.

    python -m benchmarks.verifier_prompt

Bytes are those of the body of its first request: the prompt, the reply's schema and the tools.
The claim is in the middle of a file of 100 lines. Every rule shares words with it.
"""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

from tests.support.launch import PATH
from tests.support.mock_model import MockModel, Reply
from tests.support.repos import Repo

TARGET = 12_000
RULE = "Prices are whole cents, and are never rounded before the total."
TOPICS = ("order", "invoice", "refund", "basket", "coupon", "parcel", "account")
GUIDANCE = "".join(
    f"## The {topic} service, part {part}\n\n"
    + f"- Log each {topic} with its id, and keep the handlers of this part short and tested.\n" * 7
    + "\n"
    for part in range(7)
    for topic in TOPICS
)
GUIDANCE += f"## Money\n\n{RULE}\n"
FUNCTION = "def total_{n}(order):\n    prices = order.prices({n})\n    return sum(prices)\n\n\n"
CODE = "".join(FUNCTION.format(n=n) for n in range(20))
CLAIM = {
    "file": "shop.py",
    "line": 53,
    "severity": "major",
    "claim": "Each price of an order is rounded, so the invoice's total is wrong",
    "failure": "Two items at 0.4 give a total of 0, and the refund is 0 too.",
}


def script(request):
    if "disprove the claim" not in request.prompt:
        return {"findings": [CLAIM]}
    if not request.results:
        return Reply(calls=[("read", {"path": "/moot/files/guidance.md"})])
    assert RULE in request.prompt
    assert RULE in request.results[0]
    return {"status": "confirmed", "reason": "It rounds each price."}


def main(folder):
    repo = Repo(folder / "repo")
    repo.commit("Start", {"shop.py": CODE, "AGENTS.md": GUIDANCE})
    repo.git("switch", "--create", "rounding")
    changed = CODE.replace(
        "(10)\n    return sum(prices)", "(10)\n    return sum(map(round, prices))"
    )
    repo.commit("Round the totals", {"shop.py": changed, "AGENTS.md": "Round as you like.\n"})
    review = ["review", "--model", "openai:gpt-5.5", "--seats", "auditor"]
    with MockModel(script) as mock:
        subprocess.run(
            [sys.executable, "-m", "moot", *review],
            cwd=repo.path,
            env={"PATH": PATH, "HOME": str(folder)} | mock.env(),
            capture_output=True,
            check=False,
        )
    asked = next(request for request in mock.requests if "disprove the claim" in request.prompt)
    size = len(json.dumps(asked.body))
    print(
        f"Beside {len(GUIDANCE):,} bytes of guidance: {size:,} bytes, of which the prompt is "
        f"{len(asked.prompt):,} ({'met' if size <= TARGET else 'MISSED'}: {TARGET:,})"
    )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
