"""Which values are kept out of what a run saves."""

import pytest

from guardrun.host.secrets import Secrets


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
