#include "daemon/pool/usage.h"

#include "proto/text/printable.h"

#include <stdlib.h>

static const char other[] = "other";

/* Where the name is, or belongs. */
static int position_of(const struct usage *usage, const char *name)
{
    int low = 0, high = usage->count;
    while (low < high) {
        int middle = (low + high) / 2;
        if (strcmp(usage->ops[middle]->op, name) < 0)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static struct op_usage *find_or_add(struct usage *usage, const char *name, int most)
{
    int at = position_of(usage, name);
    if (at < usage->count && !strcmp(usage->ops[at]->op, name))
        return usage->ops[at];
    struct op_usage *added = usage->count < most ? calloc(1, sizeof *added) : NULL;
    if (!added)
        return NULL;
    memcpy(added->op, name, strlen(name) + 1);
    memmove(&usage->ops[at + 1], &usage->ops[at], (usage->count++ - at) * sizeof *usage->ops);
    return usage->ops[at] = added;
}

struct op_usage *usage_of(struct usage *usage, struct text op, const struct outcome *outcome)
{
    struct op_usage *found = NULL;
    if (op.length <= MAX_COUNTED_NAME && is_printable(op) &&
        outcome_code(outcome) != ERROR_UNKNOWN_OP) {
        char name[MAX_COUNTED_NAME + 1] = {0};
        found = find_or_add(usage, memcpy(name, op.at, op.length), MAX_COUNTED_OPS);
    }
    return found ? found : find_or_add(usage, other, MAX_COUNTED_OPS + 1);
}

void usage_clear(struct usage *usage)
{
    while (usage->count)
        free(usage->ops[--usage->count]);
}
