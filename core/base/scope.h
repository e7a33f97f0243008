/* One request's memory and its way out.
 *
 * Everything is allocated from the scope and freed together, so a failure can unwind straight to
 * scope_try() without leaking, and the code between needs no error paths. */
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stddef.h>
#include <string.h>

enum error_code {
    ERROR_NONE,
    ERROR_BAD_REQUEST,
    ERROR_UNKNOWN_OP,
    ERROR_LIMIT,
    ERROR_OP,
    ERROR_NO_SHARDING,
    ERROR_UNSUPPORTED,
    ERROR_DATA_DEPENDENT,
    ERROR_MEMORY_CAP,
    ERROR_TIMEOUT,
    ERROR_WORKER_CRASHED,
    ERROR_BUSY,
    ERROR_CODE_COUNT,
};

struct error {
    enum error_code code;
    char message[512];     /* may end in a cut UTF-8 sequence of the caller's text */
    const char *corrected; /* a constant: why PyTorch, which does not refuse, would go wrong */
};

/* All zeros is an empty scope. */
struct scope {
    struct error error;
    char *next;  /* the newest chunk is zero from here on, */
    size_t room; /* for this many bytes */
    struct chunk *chunks;
    size_t reserved;
    jmp_buf *escape;

    /* A caller who can do the work later may cut it short: see scope_charge(). 0 is no quota. */
    size_t quota, charged;
};

/* The protocol's name for a code, such as "op_error". */
const char *error_code_name(enum error_code code);

/* Runs the step. Returns false if it failed, with the reason in scope->error. Calls may nest. */
bool scope_try(struct scope *scope, void (*step)(struct scope *, void *), void *context);

_Noreturn void scope_fail(struct scope *scope, enum error_code code, const char *format, ...)
    __attribute__((format(printf, 3, 4)));

/* Fails again with the error that scope_try() caught, with a prefix before its message. */
_Noreturn void scope_refail(struct scope *scope, const char *prefix_format, ...)
    __attribute__((format(printf, 2, 3)));

/* Counts work, in units of a few nanoseconds; so does each byte of memory. Fails over the quota. */
void scope_charge(struct scope *scope, size_t units);

/* If so, whatever has been computed since the last reset is void, even if it did not fail. */
static inline bool scope_is_over_quota(const struct scope *scope)
{
    return scope->quota && scope->charged > scope->quota;
}

void *scope_alloc_in_new_chunk(struct scope *scope, size_t count, size_t size)
    __attribute__((returns_nonnull, malloc));

static inline size_t scope_aligned(size_t bytes)
{
    return (bytes + 7) & ~(size_t)7;
}

/* Zeroed memory, never NULL: fails with ERROR_LIMIT when there is none. Only under scope_try(). */
static inline __attribute__((returns_nonnull)) void *scope_alloc(struct scope *scope, size_t count,
                                                                 size_t size)
{
    size_t bytes;
    if (__builtin_mul_overflow(count, size, &bytes) || bytes >= scope->room)
        return scope_alloc_in_new_chunk(scope, count, size);
    char *memory = scope->next;
    scope->next += scope_aligned(bytes);
    scope->room -= scope_aligned(bytes);
    return memory;
}
#define NEW(scope, type, count) ((type *)scope_alloc(scope, count, sizeof(type)))

/* Makes room for one more element in an array that only this function has sized. */
static inline void *scope_grow(struct scope *scope, void *array, size_t count, size_t size)
{
    enum { FIRST_CAPACITY = 4 };
    if (count == 0)
        return scope_alloc(scope, FIRST_CAPACITY, size);
    bool full = count >= FIRST_CAPACITY && (count & (count - 1)) == 0;
    return full ? memcpy(scope_alloc(scope, 2 * count, size), array, count * size) : array;
}

char *scope_format(struct scope *scope, const char *format, ...)
    __attribute__((format(printf, 2, 3), returns_nonnull));

/* Frees every allocation but keeps one small chunk, so that most requests never call malloc. */
void scope_reset(struct scope *scope);
void scope_destroy(struct scope *scope);
