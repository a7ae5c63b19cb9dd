/* A job's limits as a program inside it sees them. The contract is in limits.h. */
#include "common/common.h"
#include "daemon/limits/limits.h"

#define ANCESTORS_MAX 16U
/* These keep the reply short. */
#define GPUS_MAX 32U
#define PIDS_MAX 256U

struct view {
    Gmd__LimitView message;
    Gmd__GpuLimitView gpus[GPUS_MAX];
    Gmd__GpuLimitView *pointers[GPUS_MAX];
    uint32_t pids[GPUS_MAX][PIDS_MAX];
};

/* The run or own budget of the process, or of the program that ran it, as a script runs nvidia-smi.
 */
static struct gmd_budget *find_by_descent(const struct gmd_limits *limits,
                                          const struct gmd_client *client)
{
    struct gmd_proc_stat stat = {.parent_pid = client->peer.pid};

    for (unsigned i = 0; i < ANCESTORS_MAX && stat.parent_pid > 0; i++) {
        const struct gmd_process *process =
            gmd_processes_find_pid(limits->processes, stat.parent_pid);
        const struct gmd_limited_process *limited =
            process ? gmd_limits_find(limits, process->key) : NULL;
        if (limited && process->uid == client->peer.viewer.uid)
            return limited->member.budgets[GMD_BUDGET_RUN];
        if (gmd_proc_read_stat(&stat, stat.parent_pid) < 0)
            break;
    }
    return NULL;
}

static uint64_t asked_bytes(const Gmd__AskedLimits *asked)
{
    return asked && asked->n_memory_bytes > 0 ? asked->memory_bytes[0] : 0;
}

static int64_t left_bytes(uint64_t limit_bytes, uint64_t used_bytes)
{
    return limit_bytes ? (int64_t)(GMD_MIN(limit_bytes, INT64_MAX) - used_bytes) : INT64_MAX;
}

static void add_gpu(struct view *view, struct gmd_budget *const *budgets,
                    const uint64_t *memory_limits, char *uuid)
{
    size_t index = view->message.n_gpus++;
    Gmd__GpuLimitView *gpu = view->pointers[index] = &view->gpus[index];
    const struct gmd_gpu_budget *tightest = NULL;

    gmd__gpu_limit_view__init(gpu);
    gpu->uuid = uuid;
    gpu->pids = view->pids[index];
    for (size_t kind = 0; kind < GMD_N_BUDGET_KINDS; kind++) {
        const struct gmd_gpu_budget *gpu_budget =
            budgets[kind] ? gmd_budget_find_gpu(budgets[kind], uuid) : NULL;
        uint64_t limit_bytes = gpu_budget ? gpu_budget->limit.memory_bytes : memory_limits[kind];
        uint64_t used_bytes = gpu_budget ? gpu_budget->used_bytes : 0;
        if (left_bytes(limit_bytes, used_bytes) < left_bytes(gpu->limit_bytes, gpu->used_bytes)) {
            gpu->limit_bytes = limit_bytes;
            gpu->used_bytes = used_bytes;
            tightest = gpu_budget;
        }
    }

    for (const struct gmd_grant *grant = tightest ? LIST_FIRST(&tightest->grants) : NULL;
         grant && gpu->n_pids < PIDS_MAX; grant = LIST_NEXT(grant, links[tightest->budget->kind]))
        gpu->pids[gpu->n_pids++] =
            ((const struct gmd_limited_process *)grant->member)->process->pid;
}

static bool is_already_added(struct gmd_budget *const *budgets, size_t kind, const char *uuid)
{
    while (kind-- > 0)
        if (budgets[kind] && gmd_budget_find_gpu(budgets[kind], uuid))
            return true;
    return false;
}

static void fill(struct view *view, struct gmd_budget *const *budgets, const uint64_t *caps,
                 const Gmd__LimitAsk *ask)
{
    uint64_t memory_limits[GMD_N_BUDGET_KINDS] = {
        [GMD_BUDGET_RUN] = asked_bytes(ask->job), [GMD_BUDGET_SHARED] = asked_bytes(ask->shared)};

    gmd__limit_view__init(&view->message);
    view->message.gpus = view->pointers;
    for (size_t kind = 0; kind < GMD_N_BUDGET_KINDS; kind++) {
        const struct gmd_budget *budget = budgets[kind];
        memory_limits[kind] = gmd_lower_limit(memory_limits[kind], caps[kind]);
        if (budget && budget->change.has_memory)
            memory_limits[kind] = budget->is_memory_uncapped ? 0 : caps[kind];
        if (budget)
            memory_limits[kind] = gmd_lower_limit(memory_limits[kind], budget->limit.memory_bytes);
        view->message.limit_bytes = gmd_lower_limit(view->message.limit_bytes, memory_limits[kind]);
    }

    for (size_t kind = 0; kind < GMD_N_BUDGET_KINDS; kind++) {
        struct gmd_gpu_budget **slot;
        for (size_t cursor = 0; budgets[kind] && view->message.n_gpus < GPUS_MAX &&
                                (slot = gmd_map_next(&budgets[kind]->gpu_budgets, &cursor));)
            if (!is_already_added(budgets, kind, (*slot)->uuid))
                add_gpu(view, budgets, memory_limits, (*slot)->uuid);
    }
}

void gmd_limits_show(const struct gmd_limits *limits, struct gmd_client *client,
                     const Gmd__LimitLook *look)
{
    static const Gmd__LimitAsk nothing = GMD__LIMIT_ASK__INIT;
    static struct view view;
    const Gmd__LimitAsk *ask = look->ask ? look->ask : &nothing;
    struct gmd_cgroup cgroup = {0};
    struct gmd_budget *budgets[GMD_N_BUDGET_KINDS];
    uint64_t caps[GMD_N_BUDGET_KINDS];

    gmd_cgroup_read(&cgroup, client->peer.pid);
    const struct gmd_applicant applicant = {.uid = client->peer.viewer.uid,
                                            .pid = client->peer.pid,
                                            .cgroup = &cgroup,
                                            .own_cgroup = &limits->processes->own_cgroup,
                                            .run = look->run,
                                            .shared_key = ask->shared_key,
                                            .is_default_cache = ask->is_default_cache};
    for (enum gmd_budget_kind kind = 0; kind < GMD_N_BUDGET_KINDS; kind++) {
        struct gmd_budget_place place;
        gmd_budget_place_find(&place, kind, &applicant, &limits->core->config.rules);
        budgets[kind] = place.is_private ? find_by_descent(limits, client)
                                         : gmd_limits_find_budget(limits, kind, place.key);
        caps[kind] = place.cap.memory_bytes;
    }
    fill(&view, budgets, caps, ask);

    Gmd__Reply reply = GMD__REPLY__INIT;
    reply.body_case = GMD__REPLY__BODY_LIMIT_VIEW;
    reply.limit_view = &view.message;
    gmd_client_reply(client, &reply);
}
