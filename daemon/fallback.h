/* Takes a request through its tiers, once C rules alone have not answered it. */
#pragma once

#include "daemon/computation.h"
#include "daemon/pool/pool.h"

struct fallback {
    uv_loop_t *loop;
    struct pool *pool;
    const struct pool_settings *settings;
    struct responder responder; /* for reading a request again */
};

/* One request: a whole call's, or a node of a graph. The asker fills in the first part and zeros
 * the rest. The question, and the bytes that it points to, must last until `done`. */
struct question {
    struct text request; /* packed, and accepted by decode_request() */
    struct text op;
    struct tiers tiers; /* as asked, whatever the operator permits */
    struct asker asker;

    /* Called exactly once, perhaps before fallback_ask() returns. It may free the question, or ask
     * another. The outcome lasts until it does either, or returns. */
    void (*done)(struct question *question, const struct outcome *outcome);

    struct ticket ticket;
    struct buffer first_ranks; /* its request, while that is asked in place of this one */
    struct fallback *fallback;
    bool is_sharded, is_first_rank, explains;

    /* A step that reads the request, and what it finds. */
    struct computation step;
    void (*after_step)(struct question *question);
    struct error error;
    struct buffer reply, worker_reply;
    enum tier tier;

    int tried, failure_count;
    struct error failures[TIER_COUNT]; /* the latest first */
};

/* False if out of memory. The catalog and the settings are borrowed. */
bool fallback_init(struct fallback *fallback, uv_loop_t *loop, const struct catalog *catalog,
                   const struct pool_settings *settings);

/* Once its pool has been stopped and the loop has ended. */
void fallback_destroy(struct fallback *fallback);

/* Whether C rules that failed like this leave the request to the next tier. */
bool native_declined(const struct error *error, struct text op);

/* `declined` is the C rules' failure if they were the first tier and have been tried, else NULL. */
void fallback_ask(struct fallback *fallback, struct question *question,
                  const struct error *declined);
