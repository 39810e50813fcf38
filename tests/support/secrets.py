"""Dummy secrets, put together at run time so that no scanner takes them for real ones."""

import base64
import json
import lzma
import random
import re
import string
from typing import NamedTuple

ALNUM = string.ascii_letters + string.digits


class Dummy(NamedTuple):
    text: str
    """As somebody would write it."""
    value: str
    """The part that must not get out."""


def dummies(seed=0):
    rng = random.Random(seed)

    def made(count, letters=ALNUM):
        return "7" + "".join(rng.choices(letters, k=count - 1))

    def dummy(layout, value):
        return Dummy(layout.format(value), value)

    rail = "-----{} RSA PRIVATE" + " KEY-----"
    return {
        "aws": dummy("AK" + "IA{}", made(16, string.ascii_uppercase + "234567")),
        "aws secret": dummy('aws_secret_access_key = "{}"', made(40)),
        "github": dummy("gh" + "p_{}", made(36)),
        "fine-grained": dummy("github" + "_pat_{}", f"{made(22)}_{made(59)}"),
        "anthropic": dummy("sk-" + "ant-api03-{}", made(95)),
        "google": dummy("AI" + "za{}", made(35)),
        "npm": dummy("np" + "m_{}", made(36)),
        "hugging face": dummy("h" + "f_{}", made(34)),
        "bearer": dummy("Authorization: Bearer {}", made(40)),
        "query": dummy("/a?access_token={}", f"12{made(30)}"),
        "slash": dummy("postgres:" + "//u:{}@db.invalid/x", f"pa{made(4)}/{made(12)}"),
        "no digits": dummy("aws_secret_access_key = {}", made(40, string.ascii_letters)),
        "unquoted": dummy("DB_PASSWORD={}", made(14)),
        "xml": dummy("<password>{}</password>", made(15)),
        "gitlab": dummy("gl" + "pat-{}", made(20)),
        "stripe": dummy("sk_" + "live_{}", made(99)),
        "jwt": dummy("ey" + f"J{made(30)}.ey" + f"J{made(40)}.{{}}", made(43)),
        "url": dummy("https:" + "//deploy:{}@packages.invalid/simple", f"{made(9)}!$*_{made(9)}"),
        "redis": dummy("redis:" + "//:{}@cache.invalid", made(18)),
        "password": dummy('DB_PASSWORD = "{}"', made(14)),
        "variable": dummy("VENDOR_API_KEY={}", f"12{made(38)}"),
        "key": dummy(f"{rail.format('BEGIN')}\n{{}}\n{rail.format('END')}", made(48)),
    }


def unpacked(text):
    """The text without its escapes, and with all that its hidden notes hold."""
    notes = map(base64.b64decode, re.findall(r"<!-- moot (\S+) -->", text))
    packed = map(base64.b64decode, re.findall(r"<!-- ledger (\S+) -->", text))
    hidden = b"".join([*notes, *map(lzma.decompress, packed)]).decode()
    return re.sub(r"\\u2060|[\\\u2060]", "", text + hidden)


def leaks(dummy, *sent):
    """Whether eight characters in a row of the secret are in these texts or JSON values."""
    text = unpacked(json.dumps(sent))
    return any(dummy.value[n : n + 8] in text for n in range(len(dummy.value) - 7))
