"""A report in each of its formats."""

import importlib
import json
import re
from typing import Literal

from moot_orchestrator.masking import masked
from moot_orchestrator.results import Report

Format = Literal["text", "json", "markdown", "sarif", "rdjson", "codequality", "html"]


def render(report: Report, format: Format = "text") -> str:
    """Each is rendered by the module of its name, or by the function of its name in `alerts`."""
    if format == "json":
        return as_json(report.model_dump(mode="json", exclude={"documents"}))
    if format in ("sarif", "rdjson", "codequality"):
        from moot.reports.formats import alerts

        return as_json(getattr(alerts, format)(masked(report)))
    text: str = importlib.import_module(f"{__name__}.{format}").render(report)
    return text


def as_json(data: object) -> str:
    # ASCII, so that no control character in a reply reaches a terminal.
    text = json.dumps(masked(data), indent=2) + "\n"
    # CI systems obey `##[` and `##vso[` anywhere in a log. Escaped, it is the same JSON.
    return re.sub(r"(?<=#)#(?=\w*\[)", r"\\u0023", text)
