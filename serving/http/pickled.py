"""The format in which a BentoML service calls one that it `depends` on: a pickled dict."""

import io
import pickle
from typing import NoReturn

import msgspec

from darwo.errors import InputError

MEDIA_TYPE = b"application/vnd.bentoml+pickle"


class _PlainValues(pickle.Unpickler):
    """Loads no class and no function, so a pickle can run no code."""

    def find_class(self, module: str, name: str) -> NoReturn:
        raise pickle.UnpicklingError(f"it names {module}.{name}")


def loads(body: bytes) -> object:
    try:
        return _PlainValues(io.BytesIO(body)).load()
    except Exception as error:  # A damaged pickle may raise anything.
        raise InputError(f"The body is not a pickle of plain values: {error}.") from None


def dumps(answer: object) -> bytes:
    return pickle.dumps(msgspec.to_builtins(answer))
