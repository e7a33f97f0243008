#include "daemon/metrics/snapshot.h"

static void answer(uv_async_t *call)
{
    struct snapshots *snapshots = (struct snapshots *)call;
    struct buffer fresh = {0};
    snapshots->source.write(snapshots->source.context, &fresh);

    uv_mutex_lock(&snapshots->lock);
    buffer_free(&snapshots->latest); /* one that came too late */
    snapshots->latest = fresh;
    snapshots->awaited = false;
    uv_cond_signal(&snapshots->changed);
    uv_mutex_unlock(&snapshots->lock);
}

int snapshots_init(struct snapshots *snapshots, uv_loop_t *loop, struct snapshot_source source)
{
    *snapshots = (struct snapshots){.source = source};
    return uv_mutex_init(&snapshots->lock)
               ?: uv_cond_init(&snapshots->changed)
                      ?: uv_async_init(loop, &snapshots->call, answer);
}

bool snapshots_take(struct snapshots *snapshots, struct buffer *out)
{
    uv_mutex_lock(&snapshots->lock);
    /* A call that is still unanswered keeps its deadline, so a stuck loop is waited for once. */
    if (!snapshots->awaited) {
        snapshots->awaited = true;
        snapshots->deadline = uv_hrtime() + SNAPSHOT_PATIENCE_SECONDS * UINT64_C(1000000000);
        uv_async_send(&snapshots->call);
    }
    for (uint64_t now = uv_hrtime();
         snapshots->awaited && !snapshots->refusing && now < snapshots->deadline; now = uv_hrtime())
        uv_cond_timedwait(&snapshots->changed, &snapshots->lock, snapshots->deadline - now);
    bool answered = !snapshots->awaited;
    *out = snapshots->latest;
    snapshots->latest = (struct buffer){0};
    uv_mutex_unlock(&snapshots->lock);
    return answered;
}

void snapshots_refuse(struct snapshots *snapshots)
{
    uv_mutex_lock(&snapshots->lock);
    snapshots->refusing = true;
    uv_cond_signal(&snapshots->changed);
    uv_mutex_unlock(&snapshots->lock);
}

void snapshots_close(struct snapshots *snapshots)
{
    buffer_free(&snapshots->latest);
    uv_cond_destroy(&snapshots->changed);
    uv_mutex_destroy(&snapshots->lock);
    uv_close((uv_handle_t *)&snapshots->call, NULL);
}
