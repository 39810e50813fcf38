"""The shell code that comes before a command: services, and what belongs to the nearest project."""

import shlex
from collections.abc import Iterable, Mapping, Sequence

from moot_orchestrator.records import NOT_RUN, Recipe

NO_SERVICE = "A service did not start"
SERVICE_SECONDS = 60


def variables(recipes: Mapping[str, Recipe], folder: str | None = None) -> dict[str, str]:
    """Those of every recipe. Of two with one name, that of the nearest to the folder counts."""
    around = [name for name in recipes if f"{folder}/".startswith(f"{name}/") or not name]
    order = [*list(recipes)[::-1], *around]
    return {key: value for name in order for key, value in recipes[name].variables.items()}


def in_folder(recipes: Mapping[str, Recipe], folder: str, command: str) -> str:
    """A recipe's command, for a shell that starts at the top."""
    if not folder:
        return command
    start = [f"cd {shlex.quote(f'./{folder}')} || exit", *_exports(variables(recipes, folder))]
    return f"({'; '.join(start)}\n{command}\n)"


def following_cd(recipes: Mapping[str, Recipe]) -> str:
    """Has `cd` set the variables in which folders differ. It takes no line of its own."""
    each = {folder: variables(recipes, folder) for folder in list(recipes)[::-1]}
    names = {name for given in each.values() for name in given if given[name] != each[""][name]}
    if not names:
        return ""
    cases = "".join(
        f"{_below(folder)}) {'; '.join(_exports({n: given[n] for n in sorted(names)}))};; "
        for folder, given in each.items()
    )
    switch = f"case $(pwd -P)/ in {cases}esac"
    return f'moot_top=$(pwd -P); cd() {{ command cd "$@" || return; {switch}; }}; '


def services(recipes: Mapping[str, Recipe]) -> str:
    """If one fails, the shell exits with `NOT_RUN`, and with one line on standard error."""
    lines = []
    seconds = int(max(1, min(SERVICE_SECONDS, recipes[""].timeout / 2)))
    for folder, recipe in recipes.items():
        for service in recipe.services:
            why = (
                f"{NO_SERVICE}: `{' '.join(service.split())[:100]}` must exit with 0 within "
                f"{seconds} seconds, and leave its server running."
            )
            lines += [
                f'({in_folder(recipes, folder, service)}\n) </dev/null >"$TMPDIR/.service" 2>&1 &',
                f"pid=$!; (sleep {seconds}; kill $pid) >/dev/null 2>&1 &",
                'wait $pid 2>/dev/null || { tail -c 2000 "$TMPDIR/.service"',
                f"printf '%s\\n' {shlex.quote(why)} >&2; exit {NOT_RUN}; }}; kill $! 2>/dev/null",
            ]
    return "".join(f"{line}\n" for line in lines)


def nearest_program(folders: Sequence[tuple[str, str]], here: str) -> str:
    """A script that runs the program of its own name from the nearest project that has one.

    `folders` are each project with one of its folders of programs, the topmost first. The script
    lies in `here`.
    """
    nearest = (
        f'case $here in {_below(project)}) try {shlex.quote(programs)} "$@";; esac'
        for project, programs in sorted(folders, key=lambda pair: -len(pair[0]))
    )
    others = (f'try {shlex.quote(programs)} "$@"' for _, programs in folders)
    lines = [
        "#!/bin/sh",
        f"moot_top=${{0%/{here}/*}} name=${{0##*/}} here=$(pwd -P)/",
        'try() { found=$moot_top/$1/$name; shift; [ ! -x "$found" ] || exec "$found" "$@"; }',
        *nearest,
        *others,
        'echo "$name: not found" >&2; exit 127',
    ]
    return "\n".join(lines) + "\n"


def _below(folder: str) -> str:
    return f'"$moot_top"/{shlex.quote(folder)}/*' if folder else "*"


def _exports(given: Mapping[str, str]) -> Iterable[str]:
    return [f"export {name}={shlex.quote(value)}" for name, value in given.items()]
