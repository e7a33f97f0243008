#include "tests/unit/proto/allocations.h"

#include <check.h>
#include <jansson.h>
#include <msgpack.h>

static long made, live, doomed = -1;

static bool fails(void)
{
    return made++ == doomed;
}

void *__real_malloc(size_t bytes);
void *__real_calloc(size_t count, size_t size);
void *__real_realloc(void *memory, size_t bytes);
void __real_free(void *memory);
bool __real_msgpack_zone_init(msgpack_zone *zone, size_t bytes);
msgpack_unpack_return __real_msgpack_unpack(const char *data, size_t length, size_t *used,
                                            msgpack_zone *zone, msgpack_object *object);

void *__wrap_malloc(size_t bytes)
{
    return fails() ? NULL : (live++, __real_malloc(bytes));
}

void *__wrap_calloc(size_t count, size_t size)
{
    return fails() ? NULL : (live++, __real_calloc(count, size));
}

void *__wrap_realloc(void *memory, size_t bytes)
{
    return fails() ? NULL : (live += !memory, __real_realloc(memory, bytes));
}

void __wrap_free(void *memory)
{
    live -= memory != NULL;
    __real_free(memory);
}

/* msgpack-c allocates inside its shared library, so its entry points stand in for that. */
bool __wrap_msgpack_zone_init(msgpack_zone *zone, size_t bytes)
{
    return !(doomed >= 0 && fails()) && __real_msgpack_zone_init(zone, bytes);
}

msgpack_unpack_return __wrap_msgpack_unpack(const char *data, size_t length, size_t *used,
                                            msgpack_zone *zone, msgpack_object *object)
{
    if (zone && doomed >= 0 && fails())
        return MSGPACK_UNPACK_NOMEM_ERROR;
    return __real_msgpack_unpack(data, length, used, zone, object);
}

bool allocation_has_failed(void)
{
    return doomed >= 0 && made > doomed;
}

long allocations_made(void)
{
    return made;
}

int fail_each_allocation(void (*attempt)(void))
{
    json_set_alloc_funcs(__wrap_malloc, __wrap_free);
    for (int turn = 0;; turn++) {
        long before = live;
        doomed = made + turn;
        attempt();
        bool failed = allocation_has_failed();
        long leaked = live - before;
        doomed = -1;
        ck_assert_msg(!leaked, "%ld blocks leak if allocation %d fails", leaked, turn);
        if (!failed)
            return turn;
    }
}
