"""What a file's name and first bytes say about it."""

import posixpath
import re

from moot_orchestrator.changes import archives
from moot_orchestrator.changes.text import holds_wide_text

_DOCS = re.compile(
    r"\.(md|markdown|rst|adoc)$|(^|/)docs?/[^.]*\.txt$"
    r"|(^|/)(readme|licen[sc]e|notice|authors|changelog|changes|notes|copying)(\.txt)?$",
    re.IGNORECASE,
)
_TESTS = re.compile(
    r"(^|/)((?i:tests?|specs?|__tests__|testdata)/|test_|conftest\.py$)"
    r"|([._-](tests?|spec)|[a-z](Tests?|Spec))\.\w+$"
)
_CONTROLS = bytes([*range(9), *range(14, 27), *range(28, 32)])
_TEXT = re.compile(rb"[ -~\t\r\n]{8,200}\n")


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


_CODE = _words("""
    .asm .asp .aspx .astro .awk .bash .bat .bzl .c .cc .cjs .clj .cljs .cmake .cmd .cpp .cs .cts .cu
    .cxx .dart .el .elm .erb .erl .ex .exs .f90 .fish .fs .go .gradle .groovy .h .hh .hpp .hs .java
    .jl .js .jsp .jsx .kt .kts .lisp .lua .m .mjs .mk .ml .mm .mts .nim .nix .php .pl .pm .ps1 .psm1
    .py .pyi .pyw .pyx .r .rake .rb .rs .s .scala .sh .sol .sql .svelte .swift .tcl .tf .ts .tsx .v
    .vb .vbs .vue .zig .zsh
    containerfile dockerfile gemfile gnumakefile jenkinsfile justfile makefile rakefile vagrantfile
""")
_OTHER_SOURCE = _words("""
    .cfg .conf .csproj .css .graphql .hcl .htm .html .ini .ipynb .j2 .md .properties .proto .rst
    .rc .reg .resx .scss .service .strings .toml .yaml .yml
    .gitattributes .gitignore .gitmodules
    androidmanifest.xml build.xml cmakelists.txt composer.json deno.json go.mod manifest.json
    package.json pom.xml requirements.txt tsconfig.json
""")
_DATA = _words("""
    .csv .dat .geojson .har .json .jsonl .log .map .ndjson .snap .svg .tsv .txt .xml
""")
_BINARY = _words("""
    .7z .a .avif .bin .bmp .bz2 .class .db .dll .docx .dylib .eot .exe .gif .gz .ico .jar .jpeg .jpg
    .mo .mov .mp3 .mp4 .npy .o .ogg .onnx .otf .parquet .pdf .png .pptx .psd .pyc .safetensors .so
    .sqlite .tar .tgz .tiff .ttf .wasm .wav .webm .webp .whl .woff .woff2 .xlsx .xz .zip .zst
""")
_PROGRAMS = _words("""
    .a .aar .apk .appimage .beam .bundle .class .com .crate .deb .dex .dll .dylib .ear .efi .egg
    .elc .elf .exe .gem .hbc .jar .jsc .ko .lib .luac .msi .node .nupkg .o .obj .pex .phar .pyc .pyd
    .pyo .pyz .rlib .rpm .so .sys .vsix .war .wasm .whl bun.lockb
""")
# ELF, Mach-O, Java, WebAssembly, Android, static libraries, Windows, Python, Lua, LLVM and Erlang.
_PROGRAM_START = re.compile(
    rb"\x7fELF|\xfe\xed\xfa[\xce\xcf]|[\xce\xcf]\xfa\xed\xfe|\xca\xfe\xba[\xbe\xbf]|\0asm"
    rb"|dex\n\d{3}\0|!<arch>\n|MZ.{0,62}\0|.[\x0a-\x0f]\r\n[\0-\3]\0{3}|\x1bL(ua|J)|BC\xc0\xde"
    rb"|FOR1.{4}BEAM",
    re.DOTALL,
)
_LOCKS = _words("""
    .terraform.lock.hcl bun.lock bun.lockb cargo.lock composer.lock deno.lock flake.lock
    gemfile.lock go.sum go.work.sum gradle.lockfile mix.lock npm-shrinkwrap.json package-lock.json
    package.resolved packages.lock.json pdm.lock pipfile.lock pixi.lock pnpm-lock.yaml podfile.lock
    poetry.lock pubspec.lock pylock.toml uv.lock yarn.lock
""")
CACHES = _words("""
    .cache .coverage .gradle .hypothesis .mypy_cache .nox .pytest_cache .ruff_cache .tox .venv
    __pycache__ node_modules
""")
"""Names of what tools leave behind when they run."""


def _is(path: str, names: frozenset[str]) -> bool:
    name = posixpath.basename(path).lower()
    return name in names or posixpath.splitext(name)[1] in names


def is_code(path: str) -> bool:
    return _is(path, _CODE)


def is_source(path: str) -> bool:
    """Whether it is code, configuration or prose, which is never skipped as binary or data."""
    return is_code(path) or _is(path, _OTHER_SOURCE) or is_lock(path)


def is_docs(path: str) -> bool:
    return bool(_DOCS.search(path))


def is_test(path: str) -> bool:
    return bool(_TESTS.search(path))


def is_data(path: str) -> bool:
    return _is(path, _DATA) and not is_source(path)


def may_configure(path: str) -> bool:
    """Whether the file's format is used for settings as well as for data."""
    return _is(path, _words(".json .txt .xml"))


def is_binary(path: str) -> bool:
    return _is(path, _BINARY)


def is_lock(path: str) -> bool:
    return _is(path, _LOCKS)


def names_program(path: str) -> bool:
    """Whether the name is that of compiled or packed code, or of a lock file that is no text."""
    return _is(re.sub(r"(?<=\.so)(\.\d+)+$", "", path), _PROGRAMS)


def holds_program(path: str, content: bytes) -> bool:
    """Whether it is code that no seat can read, by its first bytes or else by its name."""
    if _PROGRAM_START.match(content):
        return True
    for name, head in archives.members(path, content):
        if is_code(name) or names_program(name) or _PROGRAM_START.match(head) or head[:2] == b"#!":
            return True
    return names_program(path) and (b"\0" in content or holds_binary(path, content))


def holds_binary(path: str, content: bytes) -> bool:
    """Git calls a file binary for one NUL byte. Moot needs many, or a binary format's name."""
    controls = len(content) - len(content.translate(None, _CONTROLS))
    if not controls:
        return False
    if is_source(path) or could_run(path, content):
        allowed = 64
    elif is_binary(path):
        return True
    else:
        allowed = 1
    return controls > max(len(content) // 20, allowed) and not holds_wide_text(content)


def could_run(path: str, content: bytes) -> bool:
    """A shell runs a file that starts with a line of text, whatever comes after it."""
    return content.startswith(b"#!") or (not is_binary(path) and bool(_TEXT.match(content)))
