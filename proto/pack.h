/* Writes MessagePack values to a buffer. Each packer is a local with a constant callback, so that
 * the compiler inlines msgpack-c's writers down to stores. */
#pragma once

#include "core/base/text.h"
#include "proto/buffer.h"

#include <msgpack.h>

static inline int pack_write(void *buffer, const char *bytes, size_t count)
{
    buffer_append(buffer, bytes, count);
    return 0;
}

#define PACKER(out) (&(msgpack_packer){out, pack_write})
#define PACK_INLINE static inline __attribute__((flatten))

PACK_INLINE void pack_nil(struct buffer *out)
{
    msgpack_pack_nil(PACKER(out));
}

PACK_INLINE void pack_bool(struct buffer *out, bool value)
{
    if (value)
        msgpack_pack_true(PACKER(out));
    else
        msgpack_pack_false(PACKER(out));
}

PACK_INLINE void pack_int(struct buffer *out, int64_t value)
{
    msgpack_pack_int64(PACKER(out), value);
}

PACK_INLINE void pack_uint(struct buffer *out, uint64_t value)
{
    msgpack_pack_uint64(PACKER(out), value);
}

PACK_INLINE void pack_double(struct buffer *out, double value)
{
    msgpack_pack_double(PACKER(out), value);
}

PACK_INLINE void pack_array(struct buffer *out, size_t count)
{
    msgpack_pack_array(PACKER(out), count);
}

/* Counts pairs. */
PACK_INLINE void pack_map(struct buffer *out, size_t count)
{
    msgpack_pack_map(PACKER(out), count);
}

/* For the program's own text, which is known to be UTF-8. */
PACK_INLINE __attribute__((always_inline)) void pack_string(struct buffer *out, const char *string)
{
    size_t length = strlen(string);
    msgpack_pack_str(PACKER(out), length);
    buffer_append(out, string, length);
}

/* For text that a caller had a part in: each byte that is not valid UTF-8 becomes '?'. */
void pack_text(struct buffer *out, struct text text);
