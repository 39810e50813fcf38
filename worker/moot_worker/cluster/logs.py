"""A worker's log: one JSON object a line. It names runs and steps, and holds no key or code."""

import json
import logging
import traceback
from datetime import UTC, datetime

from moot_orchestrator.errors import StoreError
from moot_orchestrator.masking import masked

_log = logging.getLogger("moot_worker")
# Only these loggers are shown in full: any other could quote a key or code. Celery's consumer says
# why it cannot connect.
_PLAIN = {_log.name, "celery.worker.consumer.consumer"}
# These log only crashes, and quietly, since a local run's report says enough.
_CRASHES = {"moot_worker.turn", "moot_orchestrator.engine.replay"}


def note(event: str, level: int = logging.INFO, **fields: object) -> None:
    _log.log(level, event, extra={"fields": fields})


def note_bug(event: str, error: BaseException, **fields: object) -> None:
    """Log an error with its traceback. Only a store's message is known to quote no key or code."""
    reason = {"reason": str(error)} if isinstance(error, StoreError) else {}
    _log.error(event, exc_info=error, extra={"fields": fields | reason})


def log_as_json(worker: str) -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(_JsonFormatter(worker))
    logging.basicConfig(level=logging.WARNING, handlers=[handler], force=True)
    logging.captureWarnings(True)
    logging.getLogger("kombu").setLevel(logging.CRITICAL)  # It only repeats that Redis is away.
    _log.setLevel(logging.INFO)
    for name in _CRASHES:
        logging.getLogger(name).setLevel(logging.DEBUG)


class _JsonFormatter(logging.Formatter):
    def __init__(self, worker: str) -> None:
        super().__init__()
        self._worker = worker

    def format(self, record: logging.LogRecord) -> str:
        source = f"a message from {record.name}, {record.filename}:{record.lineno}"
        line: dict[str, object] = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "worker": self._worker,
            "event": record.getMessage().strip() if record.name in _PLAIN else source,
        }
        if record.name in _CRASHES:
            line |= {"level": "error", "event": record.getMessage()}
        if record.exc_info and record.exc_info[0]:
            line["error"] = record.exc_info[0].__name__
            line["traceback"] = [
                f"{frame.f_code.co_filename}:{number} in {frame.f_code.co_name}"
                for frame, number in traceback.walk_tb(record.exc_info[2])
            ]
        return json.dumps(masked(line | getattr(record, "fields", {})))
