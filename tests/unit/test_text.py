import random

import pytest

from moot_orchestrator.changes.kinds import holds_binary
from moot_orchestrator.changes.text import file_text

JAPANESE = '// 設定ファイルを読み込む\nputs("こんにちはこんにちはこんにちは");\n'


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-le", "utf-32", "shift_jis", "euc_jp"])
@pytest.mark.parametrize("lines", [0, 60_000])
def test_japanese_is_read_wherever_in_a_file_it_stands(encoding, lines):
    text = "x = 1;\n" * lines + JAPANESE
    assert file_text(text.encode(encoding)) == text


@pytest.mark.parametrize("text", ["# Größe\n", 'name = "José"\n', "© 2020 Müller\n", "\0 señor\n"])
def test_short_latin_1_is_read(text):
    assert file_text(text.encode("latin-1")) == text


def test_valid_utf8_is_itself_and_no_bytes_are_refused():
    rng = random.Random(0)
    for _ in range(300):
        text = "".join(rng.choices("a+-\0\n\x1b$Bé表😀", k=rng.randrange(30)))
        assert file_text(text.encode()) == text
        file_text(rng.choice([b"", b"\xff\xfe"]) + rng.randbytes(30)).encode()


@pytest.mark.parametrize(
    ("words", "encoding"),
    [("═" * 12, "utf-16"), ("विश्वविद्यालय", "utf-16"), ("a", "utf-16-le"), ("a", "utf-16-be")],
)
def test_utf16_that_looks_like_ascii_is_text(words, encoding):
    text = f"<!-- {words} -->\r\n<Command>run.exe</Command>\r\n"
    assert file_text(text.encode(encoding)) == text
    assert not holds_binary("task.xml", text.encode(encoding))
