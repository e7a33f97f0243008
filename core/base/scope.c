#include "core/base/scope.h"

#include <stdio.h>
#include <stdlib.h>

#ifdef BLOCK_PER_ALLOCATION /* in tests, so that overruns are seen and each allocation can fail */
enum { CHUNK_BYTES = 0 };
#else
enum { CHUNK_BYTES = 64 * 1024 };
#endif

enum { SCOPE_BYTES = 512 << 20 };

struct chunk {
    struct chunk *older;
    size_t bytes;
    char memory[];
};

const char *error_code_name(enum error_code code)
{
    static const char *const names[ERROR_CODE_COUNT] = {
        [ERROR_NONE] = "none",
        [ERROR_BAD_REQUEST] = "bad_request",
        [ERROR_UNKNOWN_OP] = "unknown_op",
        [ERROR_LIMIT] = "limit",
        [ERROR_OP] = "op_error",
        [ERROR_NO_SHARDING] = "no_sharding",
        [ERROR_UNSUPPORTED] = "unsupported",
        [ERROR_DATA_DEPENDENT] = "data_dependent",
        [ERROR_MEMORY_CAP] = "memory_cap",
        [ERROR_TIMEOUT] = "timeout",
        [ERROR_WORKER_CRASHED] = "worker_crashed",
        [ERROR_BUSY] = "busy",
    };
    return names[code];
}

bool scope_try(struct scope *scope, void (*step)(struct scope *, void *), void *context)
{
    jmp_buf escape;
    jmp_buf *outer = scope->escape;
    scope->escape = &escape;
    if (setjmp(escape)) {
        scope->escape = outer;
        return false;
    }
    step(scope, context);
    scope->escape = outer;
    return true;
}

void scope_fail(struct scope *scope, enum error_code code, const char *format, ...)
{
    struct error error = {.code = code};
    va_list values;
    va_start(values, format);
    vsnprintf(error.message, sizeof error.message, format, values);
    va_end(values);
    scope->error = error;
    longjmp(*scope->escape, 1);
}

void scope_refail(struct scope *scope, const char *prefix_format, ...)
{
    char prefix[sizeof scope->error.message / 2];
    va_list values;
    va_start(values, prefix_format);
    vsnprintf(prefix, sizeof prefix, prefix_format, values);
    va_end(values);
    struct error error = scope->error;
    snprintf(scope->error.message, sizeof error.message, "%s%.*s", prefix,
             (int)(sizeof error.message - 1 - strlen(prefix)), error.message);
    longjmp(*scope->escape, 1);
}

void scope_charge(struct scope *scope, size_t units)
{
    scope->charged += units;
    if (scope_is_over_quota(scope))
        scope_fail(scope, ERROR_LIMIT, "the work is over its quota");
}

static void add_chunk(struct scope *scope, size_t needed)
{
    size_t bytes = needed > CHUNK_BYTES ? needed : CHUNK_BYTES;
    if (bytes > SCOPE_BYTES - scope->reserved)
        scope_fail(scope, ERROR_LIMIT, "the request needs over %d MiB", SCOPE_BYTES >> 20);
    scope_charge(scope, bytes);
    struct chunk *chunk = malloc(sizeof *chunk + bytes);
    if (!chunk)
        scope_fail(scope, ERROR_LIMIT, "out of memory");
    /* jemalloc's calloc() would give used pages back to the kernel, to fault them in again. */
    memset(chunk->memory, 0, bytes);
    chunk->older = scope->chunks;
    chunk->bytes = bytes;
    scope->chunks = chunk;
    scope->reserved += bytes;
    scope->next = chunk->memory;
    scope->room = bytes;
}

void *scope_alloc_in_new_chunk(struct scope *scope, size_t count, size_t size)
{
    size_t bytes;
    if (__builtin_mul_overflow(count, size, &bytes) || bytes > SCOPE_BYTES)
        bytes = SCOPE_BYTES + 1;
    bytes = scope_aligned(bytes);
    add_chunk(scope, bytes);
    scope->next += bytes;
    scope->room -= bytes;
    return scope->chunks->memory;
}

char *scope_format(struct scope *scope, const char *format, ...)
{
    va_list values;
    va_start(values, format);
    size_t bytes = (size_t)vsnprintf(NULL, 0, format, values) + 1;
    va_end(values);
    char *text = scope_alloc(scope, bytes, 1);
    va_start(values, format);
    vsnprintf(text, bytes, format, values);
    va_end(values);
    return text;
}

void scope_reset(struct scope *scope)
{
    struct chunk *kept = scope->chunks;
    size_t used = kept && !kept->older ? (size_t)(scope->next - kept->memory) : CHUNK_BYTES;
    while (kept && (kept->older || kept->bytes != CHUNK_BYTES)) {
        struct chunk *older = kept->older;
        free(kept);
        kept = older;
    }
    if (kept) /* one large memset is quicker than one for each allocation */
        memset(kept->memory, 0, used);
    scope->error.code = ERROR_NONE;
    scope->charged = 0;
    scope->chunks = kept;
    scope->reserved = kept ? kept->bytes : 0;
    scope->next = kept ? kept->memory : NULL;
    scope->room = scope->reserved;
}

void scope_destroy(struct scope *scope)
{
    scope_reset(scope);
    free(scope->chunks);
    *scope = (struct scope){0};
}
