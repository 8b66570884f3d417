import pytest

from darwo.frameworks import cause_of, redacted


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("postgresql://me:a@b/c d@db:5432/mlflow", "postgresql://me:***@db:5432/mlflow"),
        ("redis://:secret@cache", "redis://:***@cache"),
        ("cache:6379,password=a&b c,db=1", "cache:6379,password=***,db=1"),
        (
            "postgresql://db/mlflow?user=me&password=x",
            "postgresql://db/mlflow?user=me&password=***",
        ),
        ("http://mlflow:5000/path", "http://mlflow:5000/path"),
        ("sqlite:////home/me@work/mlflow.db", "sqlite:////home/me@work/mlflow.db"),
    ],
)
def test_passwords_are_masked_and_nothing_else(text, shown):
    assert redacted(text) == shown


def test_a_long_wrapper_gives_way_to_its_cause():
    error = RuntimeError("retries " * 50)
    error.__cause__ = OSError("http://me:secret@host refused.\nDetail")
    assert cause_of(error) == "http://me:***@host refused"
