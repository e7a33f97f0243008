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

# For an embedded connection and a sharded request. Gives, packed, the candidates in DTensor's order
# as [positional inputs' placements, outputs', cost]: for a list op, those of its first element. It
# is nil if the rules fail, have one answer and no candidates, or cannot know the order.
def candidates(connection: Connection, request: bytes, /) -> bytes: ...

# Gives the request, its specs (depth first, those of `args` before those of `kwargs`), the Layout
# of each, its distinct meshes, and whether a layout needs originals. specs.h has the fields.
def pack_question(
    vocabulary: tuple[Any, ...],
    op: str,
    release: str,
    args: object,
    kwargs: object,
    default_dtype: object,
    more_keys: dict[str, Any],
    /,
) -> tuple[bytes, list[Any], list[Any], list[Any], bool]: ...

# Takes those three lists. Gives the outputs' specs, the specs that the tensors in `args` must have
# unless all have their placements, the local call, and whether the reply is corrected. `originals`
# goes to with_originals.
def unpack_answer(
    vocabulary: tuple[Any, ...],
    reply: bytes,
    specs: list[Any],
    layouts: list[Any],
    meshes: list[Any],
    originals: object,
    /,
) -> tuple[tuple[Any, ...], list[Any] | None, dict[str, Any] | None, bool]: ...

# Takes _shortcut.Parts. Gives what answers a miss, as the general function among them would.
def shortcut(parts: tuple[Any, ...], /) -> Callable[[Any], Any]: ...

# Takes _op_info.Parts. Gives what stands for DTensor's unwrap_to_op_info.
def unwrapper(parts: tuple[Any, ...], /) -> Callable[..., Any]: ...
