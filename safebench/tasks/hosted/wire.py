"""Messages between a run and the workers that it started."""

import io
import pickle
from typing import IO, Any

import numpy as np
from gymnasium import spaces


class _Pickler(pickle.Pickler):
    """NumPy 2 and Gymnasium 1 pickle their objects in ways that older versions cannot read."""

    def reducer_override(self, value: Any) -> Any:
        if type(value) is np.ndarray and value.dtype.kind in "biuf":
            return np.ndarray, (value.shape, value.dtype.str, bytearray(value.tobytes()))
        if type(value) is spaces.Box:
            return spaces.Box, (value.low, value.high, value.shape, np.dtype(value.dtype).str)
        return NotImplemented


def send(stream: IO[bytes], message: Any) -> None:
    whole = io.BytesIO()  # A message that cannot be pickled must leave nothing in the stream.
    _Pickler(whole, protocol=5).dump(message)
    stream.write(whole.getvalue())
    stream.flush()


def receive(stream: IO[bytes]) -> Any:
    """The next message. Raises EOFError if the other side is gone."""
    try:
        return pickle.load(stream)
    except pickle.UnpicklingError:
        raise EOFError from None
