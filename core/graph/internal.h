/* What the parts of core/graph know of each other. */
#pragma once

#include "core/graph/graph.h"
#include "core/graph/memory.h"

/* Where a tensor or storage first comes among a node's arguments. */
struct mark {
    int stage_after; /* 1 + the stage that set it */
    int position;
};

struct storage {
    struct lifetime lifetime;
    int64_t number; /* as replies give it */
    int index;      /* in the trace */
    struct mark mark;
};

/* One tensor object. An op that works in place changes it, under all of its names. */
struct object {
    struct tensor tensor;
    struct symbol *symbols;
    int symbol_count;
    struct storage *storage;
    int64_t number; /* its id in replies; NO_ID until one is needed */
    struct mark mark;
};

/* A node's argument. Its id and storage are positions among the node's arguments, so that equal
 * nodes make equal requests. */
struct operand {
    struct tensor tensor; /* rules may edit it */
    struct object *object;
    struct storage *storage; /* the object's, or that of its redistributed copy */
    int id, storage_id;
    struct spec requested;
};

struct graph {
    struct scope *own;
    const struct catalog *catalog;
    const struct setting *setting;
    int stage;
    struct memory memory;
    int64_t passing_peak; /* what memory.ever would reach with the pieces between collectives */
    struct totals totals;
    struct trace *trace; /* or NULL */

    struct map names, ids, storages; /* the last two by the numbers that the caller gave */
    int input_count;
    struct object **inputs;
    int64_t next_id, last_new_storage, unused_symbol;
};

static inline struct operand *operand_of(const struct tensor *tensor)
{
    return (struct operand *)tensor;
}

/* Gives a name its outputs, of which any may be NULL. */
void define_name(struct graph *graph, struct scope *scope, struct text name, int count,
                 struct object **outputs);

/* One that begins at this stage, and is empty. */
struct storage *new_storage(struct graph *graph);

/* Makes the object this tensor, on this storage. The symbols must be in the graph's own scope. */
void set_object(struct graph *graph, struct object *object, struct described described,
                struct storage *storage);
struct object *new_object(struct graph *graph);
struct placement keep_placement(struct graph *graph, struct placement placement);
struct symbol *keep_symbols(struct graph *graph, const struct symbol *symbols, int count);

/* The object, or an estimate of it if it is symbolic. */
const struct tensor *measurable(struct graph *graph, struct scope *scope,
                                const struct object *object);

/* Makes it at least this large, and keeps it until the stage. */
void hold_storage(struct graph *graph, struct scope *scope, struct storage *storage, int64_t bytes,
                  int stage);

/* Makes the object's storage large enough for it, and keeps that until the stage. */
void hold_object(struct graph *graph, struct scope *scope, const struct object *object, int stage);

int64_t id_of(struct graph *graph, struct object *object);

/* Of the present stage. They do nothing in a graph without a trace. */
void trace_work(struct graph *graph, struct scope *scope, const struct node *node, int output_count,
                struct object *const *outputs);
void trace_traffic(struct graph *graph, const struct traffic *traffic, int64_t passing_bytes);
