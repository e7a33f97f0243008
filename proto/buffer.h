/* Bytes that grow at the end. Writers need no error paths: a failure is remembered. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <string.h>

/* All zeros is empty. */
struct buffer {
    char *data;
    size_t length, capacity;
    bool failed; /* memory ran out, so the content has gaps; stays set until the owner clears it */
};

/* Makes room for this many bytes after `length`, or sets `failed` and returns false. */
bool buffer_reserve(struct buffer *buffer, size_t bytes);

static inline void buffer_append(struct buffer *buffer, const void *bytes, size_t count)
{
    if (!count || (count > buffer->capacity - buffer->length && !buffer_reserve(buffer, count)))
        return;
    memcpy(buffer->data + buffer->length, bytes, count);
    buffer->length += count;
}

/* Removes bytes from the front, by moving the rest. */
void buffer_drop(struct buffer *buffer, size_t count);

/* Leaves it empty and usable. */
void buffer_free(struct buffer *buffer);
