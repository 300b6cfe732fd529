"""Python's values as the parameters of statements."""

import datetime
import numbers

from . import _native


def parameters(values: dict[str, object]) -> list[tuple[str, _native.Value]]:
    return [(name, _value(name, value)) for name, value in values.items()]


def _value(name: str, value: object) -> _native.Value:
    if value is None:
        return _native.Value.null()
    if isinstance(value, str):
        return _native.Value.text(value)
    if isinstance(value, datetime.timedelta):
        # That of pandas also has nanoseconds.
        whole = value // datetime.timedelta(microseconds=1) * 1000
        return _native.Value.spelled(f"{whole + getattr(value, 'nanoseconds', 0)}ns")
    if isinstance(value, bool):
        return _native.Value.spelled(str(value))
    if isinstance(value, numbers.Real) and not hasattr(value, "dtype"):
        return _number(name, value)
    if isinstance(value, list | tuple | set | frozenset | range):
        return _native.Value.list([_value(name, item) for item in value])
    # The scalars and arrays of NumPy, and the series of pandas and Polars. Their times have units that this would lose.
    unwrap = getattr(value, "to_list", None) or getattr(value, "tolist", None)
    if unwrap and getattr(getattr(value, "dtype", None), "kind", "") not in ("m", "M"):
        return _value(name, unwrap())
    raise TypeError(f"{name} is a {type(value).__name__}; give a number, text, a bool, a timedelta, None or a list")


def _number(name: str, value: numbers.Real) -> _native.Value:
    if not isinstance(value, numbers.Integral):
        return _native.Value.float(float(value))
    if not -(2**63) <= int(value) < 2**64:
        raise OverflowError(f"{name} does not fit in 64 bits")
    return _native.Value.spelled(str(int(value)))
