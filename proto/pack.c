#include "proto/pack.h"

/* The length of the UTF-8 sequence that starts here, or 0 if it is cut or invalid. */
static size_t sequence_length(const unsigned char *at, size_t left)
{
    static const uint32_t lowest[] = {0, 0, 0x80, 0x800, 0x10000};
    if (at[0] < 0x80)
        return 1;
    size_t length = at[0] >= 0xf0 ? 4 : at[0] >= 0xe0 ? 3 : 2;
    if (at[0] < 0xc0 || at[0] > 0xf4 || length > left)
        return 0;
    uint32_t point = at[0] & (0x7fU >> length);
    for (size_t i = 1; i < length; i++) {
        if ((at[i] & 0xc0) != 0x80)
            return 0;
        point = point << 6 | (at[i] & 0x3f);
    }
    bool surrogate = point >= 0xd800 && point <= 0xdfff;
    return point < lowest[length] || point > 0x10ffff || surrogate ? 0 : length;
}

void pack_text(struct buffer *out, struct text text)
{
    msgpack_pack_str(PACKER(out), text.length);
    size_t at = out->length;
    buffer_append(out, text.at, text.length);
    while (at < out->length) {
        size_t length = sequence_length((unsigned char *)out->data + at, out->length - at);
        if (!length)
            out->data[at++] = '?';
        at += length;
    }
}
