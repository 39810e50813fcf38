"""A worker's log: one JSON object a line. It names runs and steps, and holds no key or code."""

import json
import logging
from datetime import UTC, datetime

_log = logging.getLogger("moot_worker")


def note(event: str, level: int = logging.INFO, **fields: object) -> None:
    _log.log(level, event, extra={"fields": fields})


def log_as_json(worker: str) -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(_Lines(worker))
    logging.basicConfig(level=logging.WARNING, handlers=[handler], force=True)
    logging.captureWarnings(True)
    _log.setLevel(logging.INFO)


class _Lines(logging.Formatter):
    def __init__(self, worker: str) -> None:
        super().__init__()
        self._worker = worker

    def format(self, record: logging.LogRecord) -> str:
        line = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "worker": self._worker,
            # Other libraries fill their messages with values, which can be anything.
            "event": str(record.msg).strip(),
        }
        if record.exc_info and record.exc_info[0]:
            line["error"] = record.exc_info[0].__name__
        return json.dumps(line | getattr(record, "fields", {}))
