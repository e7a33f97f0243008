from collections.abc import Callable
from typing import Any, NewType

VERSION: str

# Closes when the last reference goes. It serves one call at a time, and must be dropped after a
# call that raised, whose answer may still come.
Connection = NewType("Connection", object)

# A `bytes` is taken as already packed. `convert` replaces an object of any other type.
def pack(value: object, convert: Callable[[Any], object] = ..., /) -> bytes: ...

# Only for bytes from this product's own programs: declared lengths are trusted.
def unpack(data: bytes, /) -> Any: ...
def connect(socket: bytes | None, embedded: bool, /) -> Connection: ...

# Gives (True, result) or (False, error), with tuples for lists if `frozen`. b"" is no `param`.
def call(
    connection: Connection, method: str, param: bytes, seconds: float, frozen: bool, /
) -> tuple[bool, Any]: ...
