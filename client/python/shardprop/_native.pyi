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

# Gives (True, result) or (False, error), both packed. b"" is no `param`.
def call(
    connection: Connection, method: str, param: bytes, seconds: float, /
) -> tuple[bool, bytes]: ...

# Gives the request, its specs (depth first, those of `args` before those of `kwargs`), the Layout
# of each, its distinct meshes, and whether a layout is masked. The tuples' fields are in specs.h.
def pack_question(
    vocabulary: tuple[Any, ...], op: str, args: object, kwargs: object, default_dtype: object, /
) -> tuple[bytes, list[Any], list[Any], list[Any], bool]: ...

# Takes those three lists. Gives the outputs' specs, the specs that the tensors in `args` must have
# unless all have their placements, and the local call. `masks` is passed on to with_buffers.
def unpack_answer(
    vocabulary: tuple[Any, ...],
    reply: bytes,
    specs: list[Any],
    layouts: list[Any],
    meshes: list[Any],
    masks: object,
    /,
) -> tuple[tuple[Any, ...], list[Any] | None, dict[str, Any] | None]: ...
