"""How much of real repositories masking changes, and whether its time is linear in the text.

python benchmarks/masking.py [--show] GIT_FOLDER...
"""

import io
import subprocess
import sys
import tarfile
import time
from collections import Counter
from collections.abc import Iterator

from moot_orchestrator.masking import mask, secrets_in

HARD = ["eyJ", "sk-", "a", "1", "://a:", "pwd=", "pwd", "aws key ", " ", "xoxb-1-", "a1 [...]"]
HARD += ["BEGIN PRIVATE KEY ", "]\n", "glpat-", "eyJa."]


def texts(folder: str) -> Iterator[str]:
    """Each text file at HEAD, and the log with its commit ids."""

    def git(*arguments: str) -> bytes:
        return subprocess.check_output(["git", "-C", folder, *arguments])

    yield git("log", "--format=%H %T %s").decode(errors="replace")
    with tarfile.open(fileobj=io.BytesIO(git("archive", "HEAD"))) as archive:
        for member in archive:
            file = archive.extractfile(member) if member.isfile() else None
            if file and b"\0" not in (content := file.read()):
                yield content.decode(errors="replace")


def seconds(text: str) -> float:
    start = time.process_time()
    mask(text)
    return time.process_time() - start


def main() -> None:
    mask("a" * 20)  # Loads the rules.
    for folder in (argument for argument in sys.argv[1:] if argument != "--show"):
        lines, size, spent, kinds = 0, 0, 0.0, Counter[str]()
        for text in texts(folder):
            lines, size, spent = lines + text.count("\n"), size + len(text), spent + seconds(text)
            for start, end, kind in secrets_in(text):
                kinds[kind] += 1
                if "--show" in sys.argv:
                    print(f"  {kind}: {text[max(start - 30, 0) : end][:100]!r}")
        print(f"{folder}: {lines:,} lines, masked {dict(kinds)}, {spent / size * 1e6:.2f} s/MB")
    for piece in HARD:
        small, large = (seconds("a" * 20 + piece * (n // len(piece))) for n in (100_000, 1_000_000))
        print(f"{piece!r} repeated: {small:.2f} s for 0.1 MB, {large:.2f} s for 1 MB")


if __name__ == "__main__":
    main()
