"""Python's values as the parameters of statements."""

import datetime
import sys

from . import _native


def parameters(values: dict[str, object]) -> list[tuple[str, _native.Value]]:
    return [(name, _value(name, value)) for name, value in values.items()]


def _value(name: str, value: object) -> _native.Value:
    if value is None or value is getattr(sys.modules.get("pandas"), "NA", None):
        return _native.Value.null()
    if isinstance(value, str):
        return _native.Value.text(value)
    if isinstance(value, datetime.timedelta):
        # That of pandas also has nanoseconds.
        whole = value // datetime.timedelta(microseconds=1) * 1000
        return _native.Value.spelled(f"{_fitting(name, whole + getattr(value, 'nanoseconds', 0), 2**63)}ns")
    if isinstance(value, bool):
        return _native.Value.spelled(str(value))
    if isinstance(value, int):
        return _native.Value.spelled(str(_fitting(name, int(value), 2**64)))
    if isinstance(value, float):
        return _native.Value.float(value)
    if isinstance(value, list | tuple | set | frozenset | range):
        return _native.Value.list([_value(name, item) for item in value])
    # The scalars and arrays of NumPy, and the series of pandas and Polars. Their times have units that this would lose.
    unwrap = getattr(value, "to_list", None) or getattr(value, "tolist", None)
    if unwrap and getattr(getattr(value, "dtype", None), "kind", "") not in ("m", "M"):
        return _value(name, unwrap())
    raise TypeError(f"{name} is a {type(value).__name__}; give a number, text, a bool, a timedelta, None or a list")


def _fitting(name: str, number: int, limit: int) -> int:
    if not -(2**63) <= number < limit:
        raise OverflowError(f"{name} does not fit in 64 bits")
    return number
