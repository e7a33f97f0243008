/* Sizes that depend on values, across a graph. Each reply numbers its new symbols from u0, so they
 * are renamed: in a graph, one name is one size. */
#pragma once

#include "core/base/map.h"
#include "core/meta/request.h"

/* One node's view of the names. Start from {scope, &the graph's counter}. */
struct naming {
    struct scope *scope;
    int64_t *unused; /* no u<N> from this number up has occurred in the graph */
    struct map names;
};

/* The names in this expression are the caller's or an earlier node's, and stay. */
void naming_keep(struct naming *naming, struct text expression);

/* Gives each of a reply's symbols its text for the whole graph. */
void naming_rename(struct naming *naming, struct symbol *symbols, int count);

bool has_symbolic_extent(const struct tensor *tensor);

/* A contiguous tensor that stands for a symbolic one where bytes are counted. Each symbol is at its
 * max, or without one at its hint, or without that at its min. */
const struct tensor *estimated_tensor(struct scope *scope, const struct tensor *tensor,
                                      const struct symbol *symbols);
