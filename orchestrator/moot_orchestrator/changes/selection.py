"""Include and exclude globs. Flows may import this module: it does not call git."""

from collections.abc import Callable, Iterable, Sequence

from moot_orchestrator.changes import kinds
from moot_orchestrator.changes.records import FileChange
from moot_orchestrator.errors import ConfigError


def select(
    files: Iterable[FileChange], include: Sequence[str] = (), exclude: Sequence[str] = ()
) -> tuple[FileChange, ...]:
    """The same files, with those that the globs leave out marked as skipped.

    Globs are written as in .gitignore. A renamed file is left out only if both its names are.
    """
    included, excluded = matcher(include), matcher(exclude)

    def reason(path: str) -> str:
        if excluded(path):
            return "matches an exclude glob"
        return "matches no include glob" if include and not included(path) else ""

    def selected(file: FileChange) -> FileChange:
        why = reason(file.old_path or file.path) and reason(file.path)
        if file.skipped or not why:
            return file
        return file.but(skipped=why, unreadable="", hunks=())

    return tuple(map(selected, files))


def matcher(globs: Sequence[str]) -> Callable[[str], bool]:
    if not globs:
        return lambda path: False
    from pathspec import GitIgnoreSpec

    # A leading ./ is how a shell completes a path, and would match nothing.
    anchored = [glob[1:] if glob.startswith("./") else glob for glob in globs]
    try:
        return GitIgnoreSpec.from_lines(anchored).match_file
    except ValueError as error:
        raise ConfigError(f"{error}. Write globs as in .gitignore, such as docs/**.") from error


def is_harmless(file: FileChange, include: Sequence[str], exclude: Sequence[str]) -> bool:
    """Whether it is skipped as no code at all, or these globs leave it out.

    A mark in .gitattributes is not enough, as generated or vendored code runs like any other.
    """
    paths = filter(None, (file.path, file.old_path))
    plain = all(kinds.is_binary(path) or kinds.is_data(path) for path in paths)
    if (
        file.skipped
        and plain
        and not (kinds.names_program(file.path) or kinds.may_configure(file.path))
    ):
        return True
    return bool(select([file.but(skipped="")], include, exclude)[0].skipped)
