#include "proto/pack.h"

#include "proto/text/utf8.h"

void pack_text(struct buffer *out, struct text text)
{
    msgpack_pack_str(PACKER(out), text.length);
    size_t at = out->length;
    buffer_append(out, text.at, text.length);
    while (at < out->length) {
        uint32_t point;
        size_t length = utf8_read(out->data + at, out->length - at, &point);
        if (!length)
            out->data[at++] = '?';
        at += length;
    }
}
