"""Which values are secrets, and how they are found in a text."""

import json
import os
import random

import pytest

from guardrun.host.secrets import PIECE, Secrets


@pytest.mark.parametrize(
    ("name", "value", "expected"),
    [
        ("GITHUB_TOKEN", "abcdef12", "[masked:GITHUB_TOKEN]"),
        ("api_key", "abcdef12", "[masked:api_key]"),
        ("PGPASSWORD", "abcdef12", "[masked:PGPASSWORD]"),
        ("MYSQL_PWD", "abcdef12", "[masked:MYSQL_PWD]"),
        ("DATABASE_URL", "pg://me:abcdef12@db/shop", "pg://me:[masked:DATABASE_URL]@db/shop"),
        *(
            (name, "/work/shop", "/work/shop")
            for name in ("PWD", "OLDPWD", "PATH", "SSH_AUTH_SOCK", "KEYBOARD")
        ),
        ("signingKey", "abcdef12", "[masked:signingKey]"),
        ("STRIPEKEY", "abcdef12", "[masked:STRIPEKEY]"),
        ("USE_TOKEN", "true", "true"),
    ],
)
def test_only_a_secret_looking_variables_value_is_masked(name, value, expected):
    assert Secrets.among({name: value}).masked(f"-Dx={value}") == f"-Dx={expected}"


@pytest.mark.parametrize("size", [1, 5, 11, 100])
def test_a_secret_is_found_and_masked_wherever_the_chunks_end(size):
    content, secrets = (
        b"\xff abcdef12 then abcdef12",
        Secrets.among({"TOKEN": "abcdef12", "KEY": "not there"}),
    )
    chunks = [content[start : start + size] for start in range(0, len(content), size)]
    assert b"".join(secrets.masked_stream(chunks)) == b"\xff [masked:TOKEN] then [masked:TOKEN]"
    assert secrets.found_in(chunks).names == {"abcdef12": "TOKEN"}


TOKEN = "ghp_0123456789abcdefghijKLMNOPQRSTUVWXYZ"
KEY = "-----BEGIN-----\nMIIEvQ\nIBADANBgkqhkiG9w0\n"


@pytest.mark.parametrize(
    ("secret", "text", "expected"),
    [
        (TOKEN, f"'{TOKEN[:13]}...{TOKEN[-13:]}' == 1", "'*...*' == 1"),
        (TOKEN, f"'{TOKEN[:7]}...{TOKEN[-7:]}'", "'*...*'"),
        (TOKEN, f"cut at {TOKEN[:8]}", "cut at *"),
        (TOKEN, f"<{TOKEN[9:21]}> <{TOKEN[9:20]}>", f"<*> <{TOKEN[9:20]}>"),
        (KEY, "line 2 is MIIEvQ.", "line 2 is *."),
        (KEY, repr(KEY), "'*'"),
        ('a"b\\c\u00e9d', json.dumps('a"b\\c\u00e9d'), '"*"'),
        ("é" * 20 + "x", "€" + "é" * 7 + "€", "€*€"),
    ],
)
def test_parts_and_quoted_forms_are_secrets_too(secret, text, expected):
    assert Secrets.among({"KEY": secret}).masked(text).replace("[masked:KEY]", "*") == expected


def test_no_piece_gets_through_wherever_a_text_is_divided():
    chance, secrets = random.Random(1), Secrets.among({"TOKEN": TOKEN})
    for _ in range(300):
        start = chance.randrange(len(TOKEN) - PIECE)
        content = f"{'.' * chance.randrange(40)}{TOKEN[start : chance.randint(start + PIECE, 40)]}..".encode()
        cut = chance.randrange(len(content))
        pages = secrets.masked_bytes(content, 0, cut) + secrets.masked_bytes(content, cut)
        stream = b"".join(secrets.masked_stream([content[:cut], content[cut:]]))

        assert {text.replace(b"[masked:TOKEN]", b"").strip(b".") for text in (pages, stream)} == {b""}


@pytest.mark.parametrize(
    "content",
    [
        b"API_KEY=abcdef12\n",
        b"\xef\xbb\xbfAPI_KEY=abcdef12\r\nPORT=123456\r\n",
        b"# caf\xe9\nnot a line\nexport API_KEY = 'abcdef12'  # ours",
    ],
)
def test_a_checkouts_env_file_is_read_as_people_save_it(tmp_path, content):
    (tmp_path / ".env.local").write_bytes(content)
    os.mkfifo(tmp_path / ".env")

    assert Secrets.in_env_files(tmp_path).names == {"abcdef12": "API_KEY"}
