"""constraints.txt installs on the oldest Python that Moot supports, whichever runs the tests."""

import tomllib
from importlib.metadata import distribution
from pathlib import Path

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name

from tests.support.needs import require

ROOT = Path(__file__).parents[2]
OLDEST = {"python_version": "3.11", "python_full_version": "3.11.0"}


def test_the_pins_resolve_for_the_oldest_python():
    """It reads the installed packages' metadata, so it needs no registry."""
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    lines = (ROOT / "constraints.txt").read_text().split()
    pins = {canonicalize_name(name): pin for name, pin in (line.split("==") for line in lines)}
    extras = project["optional-dependencies"].values()
    wanted = [Requirement(text) for group in (project["dependencies"], *extras) for text in group]
    seen = set()
    while wanted:
        requirement = wanted.pop()
        name = canonicalize_name(requirement.name)
        if name == "moot" or requirement in seen:
            continue
        seen.add(requirement)
        assert name in pins, f"{name} has no pin"
        assert pins[name] in requirement.specifier, f"{pins[name]} does not meet {requirement}"
        package = distribution(name)
        require(package.version == pins[name], f"{name} is not at its pin; run scripts/test")
        pythons = SpecifierSet(package.metadata.get("Requires-Python", ""))
        assert OLDEST["python_full_version"] in pythons, f"{name} {pins[name]} needs {pythons}"
        cases = [OLDEST | {"extra": extra} for extra in ("", *requirement.extras)]
        for needed in map(Requirement, package.requires or ()):
            if not needed.marker or any(map(needed.marker.evaluate, cases)):
                wanted.append(needed)
