#include "daemon/computation.h"

#include <stdlib.h>

/* Two, so that one long call delays nobody, and no more, since the cores are the trainers'. */
void limit_computing_threads(void)
{
    setenv("UV_THREADPOOL_SIZE", "2", true);
}

bool brief_responder_init(struct responder *responder, const struct catalog *catalog)
{
    bool ready = responder_init(responder, catalog);
    responder->scope.quota = BRIEF_QUOTA;
    return ready;
}

bool compute_briefly(struct computation *computation, struct responder *responder,
                     size_t input_bytes)
{
    if (input_bytes > BRIEF_INPUT_BYTES)
        return false;
    computation->run(computation, responder);
    bool is_brief = !scope_is_over_quota(&responder->scope);
    responder_release(responder);
    return is_brief;
}

static void run_on_thread(uv_work_t *work)
{
    struct computation *computation = work->data;
    struct responder *responder = malloc(sizeof *responder);
    if (!responder || !responder_init(responder, computation->catalog)) {
        free(responder);
        return;
    }
    computation->responder = responder;
    computation->run(computation, responder);
}

static void after_run(uv_work_t *work, int status)
{
    (void)status;
    struct computation *computation = work->data;
    struct responder *responder = computation->responder;
    computation->done(computation, responder);
    if (responder)
        responder_destroy(responder);
    free(responder);
}

void compute_on_thread(struct computation *computation, uv_loop_t *loop,
                       const struct catalog *catalog)
{
    computation->catalog = catalog;
    computation->responder = NULL;
    computation->work.data = computation;
    uv_queue_work(loop, &computation->work, run_on_thread, after_run);
}

void cancel_computation(struct computation *computation)
{
    uv_cancel((uv_req_t *)&computation->work);
}
