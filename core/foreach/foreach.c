#include "core/foreach/foreach.h"

bool foreach_covers(const struct catalog *catalog, const struct op *op, bool sharded)
{
    (void)catalog, (void)op, (void)sharded;
    return false;
}

void foreach_propagate(struct scope *scope, const struct catalog *catalog,
                       const struct setting *setting, const struct call *call, struct reply *reply)
{
    (void)catalog, (void)setting, (void)call, (void)reply;
    scope_fail(scope, ERROR_UNSUPPORTED, "no C rule covers list ops");
}
