"""What a file's name says about it."""

import posixpath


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
    .scss .service .toml .yaml .yml .gitattributes .gitignore .gitmodules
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
    """Code, configuration or prose: never excused as binary or as data, whatever it holds."""
    return is_code(path) or _is(path, _OTHER_SOURCE)


def is_data(path: str) -> bool:
    return _is(path, _DATA) and not is_source(path)


def may_configure(path: str) -> bool:
    """Data in a format that settings are written in too."""
    return _is(path, _words(".json .txt .xml"))


def is_binary(path: str) -> bool:
    return _is(path, _BINARY)


def is_lock(path: str) -> bool:
    return _is(path, _LOCKS)
