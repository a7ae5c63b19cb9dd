/* The steps of `kernels --for`. The contracts are in steps.h. */
#include <errno.h>

#include "common/clock.h"
#include "common/units.h"
#include "daemon/query/steps.h"

#define WINDOW_MAX_HOURS 24
/* About what the totals of the most kernels that a process may have take. */
#define MARK_BYTES (2 * GMD_MIB)
/* Long enough that the injector cannot miss the window that is only to start CUPTI. */
#define STARTING_WINDOW_NS (200 * GMD_MS)
/* CUPTI takes tens to hundreds of milliseconds, and more from a slow file system. */
#define START_LIMIT_NS (5 * GMD_SECOND)
#define DRAIN_LIMIT_NS (5 * GMD_SECOND)
#define FLUSH_PERIOD_NS (50 * GMD_MS)
/* Records stay on so long after each request, which bridges the time to the next. */
#define DRAINING_WINDOW_NS (500 * GMD_MS)

static int find_injector(struct gmd_query *query, struct gmd_client **out)
{
    if (query->request->query->window_ns > GMD_SECOND * 3600 * WINDOW_MAX_HOURS)
        return GMD_FAIL(&query->error, -EINVAL, "a window lasts at most %d hours",
                        WINDOW_MAX_HOURS);
    if (query->n_targets == 0)
        return GMD_FAIL(&query->error, -EACCES,
                        "only its owner, root and the admin group may see a process's kernels");

    const struct gmd_process *process =
        gmd_processes_find(query->services->processes, query->selector.key);
    struct gmd_client *injector = process ? gmd_process_injector(process) : NULL;
    if (!injector)
        return GMD_FAIL(&query->error, -ENODATA, "cannot watch the process's kernels: %s",
                        process ? "no injector traces it" : "it has ended");
    if (gmd_model_is_suspended(query->core->model, process->key))
        return GMD_FAIL(&query->error, -ENODATA,
                        "cannot watch the process's kernels: it is suspended");
    *out = injector;
    return 0;
}

static void send_window(struct gmd_client *injector, uint64_t duration_ns)
{
    Gmd__KernelWindow window = GMD__KERNEL_WINDOW__INIT;
    Gmd__Reply reply = GMD__REPLY__INIT;

    window.duration_ns = duration_ns;
    reply.body_case = GMD__REPLY__BODY_KERNEL_WINDOW;
    reply.kernel_window = &window;
    gmd_client_reply(injector, &reply);
}

static bool has_target_ended(struct gmd_query *query)
{
    return !gmd_processes_find(query->services->processes, query->selector.key);
}

static int start_cupti(struct gmd_query *query)
{
    struct gmd_client *injector;
    int r = find_injector(query, &injector);
    if (r < 0)
        return r;

    query->has_asked_for_cupti = gmd_model_lacks_cupti(query->core->model, query->selector.key);
    if (query->has_asked_for_cupti)
        send_window(injector, STARTING_WINDOW_NS);
    return 0;
}

static bool is_start_over(struct gmd_query *query)
{
    return has_target_ended(query) ||
           !gmd_model_awaits_cupti(query->core->model, query->selector.key);
}

const struct gmd_query_step gmd_step_start_cupti = {start_cupti, is_start_over, START_LIMIT_NS};

static bool has_answered(const struct gmd_process *process)
{
    return process->answered_sync >= process->sent_sync;
}

/* Returns true if it has asked the injector for the records that CUPTI has ready. */
static bool flush_if_due(struct gmd_query *query, struct gmd_process *process)
{
    if (!has_answered(process) || !gmd_turns_is_due(&query->core->turns, query->next_flush_ns))
        return false;
    query->next_flush_ns = gmd_now_ns() + FLUSH_PERIOD_NS;
    gmd_process_sync(process, true);
    return true;
}

static bool may_run_older_work(const struct gmd_query *query)
{
    return gmd_model_may_run_older_work(query->core->model, query->selector.key,
                                        query->selector.gpu, gmd_now_ns());
}

static int begin_drain(struct gmd_query *query)
{
    struct gmd_client *injector;
    int r = find_injector(query, &injector);
    if (r < 0)
        return r;

    struct gmd_process *process =
        gmd_processes_find(query->services->processes, query->selector.key);
    if (gmd_model_lacks_cupti(query->core->model, process->key) || !has_answered(process)) {
        query->deadline_ns = query->began_ns;
        return 0;
    }
    /* The answer to the sync comes after the Status that says whether records are on. */
    send_window(injector, DRAINING_WINDOW_NS);
    flush_if_due(query, process);
    return 0;
}

static bool has_drained(struct gmd_query *query)
{
    struct gmd_process *process =
        gmd_processes_find(query->services->processes, query->selector.key);
    struct gmd_client *injector = process ? gmd_process_injector(process) : NULL;

    if (!injector || (has_answered(process) && !may_run_older_work(query)))
        return true;
    if (flush_if_due(query, process))
        send_window(injector, DRAINING_WINDOW_NS);
    return false;
}

const struct gmd_query_step gmd_step_drain = {begin_drain, has_drained, DRAIN_LIMIT_NS};

static int open_window(struct gmd_query *query)
{
    const Gmd__Query *question = query->request->query;
    const struct gmd_model *model = query->core->model;
    struct gmd_client *injector;

    int r = find_injector(query, &injector);
    if (r == 0)
        r = gmd_model_check_window(model, query->selector.key, &query->error);
    if (r == 0)
        r = gmd_charge_set(&query->mark_charge, MARK_BYTES, &query->error);
    if (r != 0)
        return r;
    if (gmd_model_mark_kernels(model, query->selector.key, &query->mark) < 0)
        return GMD_NO_MEMORY(&query->error);
    gmd_kernel_mark_select_gpu(query->mark, query->selector.gpu);
    gmd_kernel_mark_group(query->mark, question->by, question->depth);
    gmd_kernel_mark_list_launches(query->mark, question->per_launch);
    gmd_model_bound_window(query->core->model, query->mark, query->began_ns,
                           query->began_ns + question->window_ns);

    send_window(injector, question->window_ns + DRAINING_WINDOW_NS);
    query->deadline_ns = query->began_ns + question->window_ns;
    return 0;
}

const struct gmd_query_step gmd_step_window = {open_window, has_target_ended, 0};

/*
 * CUPTI hands over a buffer only once all its work has ended. Records stay on at first, so that a
 * job with pauses gives one from after the window, and then go off, so that the last buffer ends.
 */
static bool has_last_records(struct gmd_query *query)
{
    struct gmd_process *process =
        gmd_processes_find(query->services->processes, query->selector.key);
    struct gmd_client *injector = process ? gmd_process_injector(process) : NULL;
    uint64_t now_ns = gmd_now_ns();

    if (!gmd_kernel_mark_awaits_records(query->mark, now_ns) || !injector)
        return true;
    if (flush_if_due(query, process) && now_ns < query->began_ns + DRAINING_WINDOW_NS)
        send_window(injector, DRAINING_WINDOW_NS);
    return false;
}

const struct gmd_query_step gmd_step_last_records = {NULL, has_last_records, DRAIN_LIMIT_NS};
