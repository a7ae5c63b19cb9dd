/* Budgets, GPU budgets and grants coming and going, and their sums. */
#include "daemon/limits/budget.h"

#include <assert.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "common/common.h"

static void lower(struct gmd_limit *limit, const struct gmd_member *member,
                  enum gmd_budget_kind kind, size_t row)
{
    if (!member->asked || kind > GMD_BUDGET_SHARED || row >= GMD_TERMS_ROWS)
        return;

    const struct gmd_asked_limits *asked = &member->asked[kind];
    *limit = gmd_limit_lower(*limit,
                             (struct gmd_limit){asked->memory_bytes[row], asked->sm_percent[row]});
}

static struct gmd_limit overrule(struct gmd_limit limit, const struct gmd_budget *budget)
{
    const Gmd__LimitChange *change = &budget->change;

    if (change->has_memory)
        limit.memory_bytes = gmd_lower_limit(
            change->memory_bytes, budget->is_memory_uncapped ? 0 : budget->cap.memory_bytes);
    if (change->has_sm)
        limit.sm_percent = (uint32_t)gmd_lower_limit(
            change->sm_percent, budget->is_sm_uncapped ? 0 : budget->cap.sm_percent);
    return limit;
}

/* The highest share at which all demands, each cut down to it, fit the limit: max-min fairness. */
static uint32_t find_share(const struct gmd_gpu_budget *gpu_budget)
{
    uint32_t whole = gpu_budget->limit.sm_percent * (GMD_WHOLE_GPU / 100);
    uint32_t low = whole ? 1 : 0;

    for (uint32_t high = whole; low < high;) {
        uint32_t share = (low + high + 1) / 2;
        uint64_t sum = 0;
        const struct gmd_grant *grant;
        LIST_FOREACH (grant, &gpu_budget->grants, links[gpu_budget->budget->kind])
            sum += GMD_MIN(grant->demand, share);
        if (sum <= whole)
            low = share;
        else
            high = share - 1;
    }
    return low;
}

static void add_up_gpu_budget(struct gmd_gpu_budget *gpu_budget)
{
    struct gmd_budget *budget = gpu_budget->budget;
    struct gmd_limit limit = budget->limit;
    const struct gmd_grant *grant;

    gpu_budget->n_grants = gpu_budget->granted_bytes = gpu_budget->used_bytes = 0;
    LIST_FOREACH (grant, &gpu_budget->grants, links[budget->kind]) {
        lower(&limit, grant->member, budget->kind, (size_t)grant->ordinal + 1);
        gpu_budget->n_grants++;
        gpu_budget->granted_bytes += grant->granted_bytes;
        gpu_budget->used_bytes += grant->used_bytes;
    }
    gpu_budget->limit = overrule(limit, budget);
    gpu_budget->share = find_share(gpu_budget);
    budget->is_dirty = true;
}

static void add_up(struct gmd_budget *budget)
{
    struct gmd_limit asked = {0};
    const struct gmd_member *member;

    budget->cap = (struct gmd_limit){0};
    LIST_FOREACH (member, &budget->members, links[budget->kind]) {
        budget->cap = gmd_limit_lower(budget->cap, member->caps[budget->kind]);
        lower(&asked, member, budget->kind, 0);
    }
    budget->limit = overrule(gmd_limit_lower(asked, budget->cap), budget);
    budget->is_dirty = true;

    struct gmd_gpu_budget **slot;
    for (size_t cursor = 0; (slot = gmd_map_next(&budget->gpu_budgets, &cursor));)
        add_up_gpu_budget(*slot);
}

struct gmd_budget *gmd_budget_new(enum gmd_budget_kind kind, const char *key, const char *name)
{
    struct gmd_budget *budget = malloc(sizeof(*budget));
    if (!budget)
        return NULL;

    *budget = (struct gmd_budget){.kind = kind,
                                  .key = strdup(key),
                                  .name = strdup(name),
                                  .change = GMD__LIMIT_CHANGE__INIT,
                                  .gpu_budgets = GMD_MAP_INIT(struct gmd_gpu_budget *)};
    if (!budget->key || !budget->name) {
        gmd_budget_free(budget);
        return NULL;
    }
    return budget;
}

void gmd_budget_free(struct gmd_budget *budget)
{
    assert(budget->n_members == 0);
    gmd_map_deinit(&budget->gpu_budgets);
    free(budget->key);
    free(budget->name);
    free(budget);
}

void gmd_budget_change(struct gmd_budget *budget, const Gmd__LimitChange *change, bool is_admins)
{
    if (change->has_memory) {
        budget->is_memory_uncapped |= is_admins;
        budget->change.has_memory = true;
        budget->change.memory_bytes = change->memory_bytes;
    }
    if (change->has_sm) {
        budget->is_sm_uncapped |= is_admins;
        budget->change.has_sm = true;
        budget->change.sm_percent = change->sm_percent;
    }
    add_up(budget);
}

struct gmd_limit gmd_budget_lowest(const struct gmd_budget *budget)
{
    struct gmd_limit limit = budget->cap;
    const struct gmd_member *member;

    LIST_FOREACH (member, &budget->members, links[budget->kind])
        for (size_t row = 0; member->asked && row < GMD_TERMS_ROWS; row++)
            lower(&limit, member, budget->kind, row);
    return overrule(limit, budget);
}

static uint64_t key_of(const char *uuid)
{
    return gmd_hash(uuid, strnlen(uuid, GMD_NVML_UUID_BYTES - 1), 0);
}

struct gmd_gpu_budget *gmd_budget_find_gpu(const struct gmd_budget *budget, const char *uuid)
{
    struct gmd_gpu_budget **slot = gmd_map_find(&budget->gpu_budgets, key_of(uuid));
    return slot ? *slot : NULL;
}

bool gmd_gpu_budget_is_known(const struct gmd_gpu_budget *gpu_budget)
{
    const struct gmd_grant *grant;

    LIST_FOREACH (grant, &gpu_budget->grants, links[gpu_budget->budget->kind])
        if (!grant->is_known)
            return false;
    return true;
}

static struct gmd_gpu_budget *find_or_add_gpu_budget(struct gmd_budget *budget, const char *uuid)
{
    struct gmd_gpu_budget *gpu_budget = gmd_budget_find_gpu(budget, uuid);
    if (gpu_budget)
        return gpu_budget;

    gpu_budget = calloc(1, sizeof(*gpu_budget));
    struct gmd_gpu_budget **slot =
        gpu_budget ? gmd_map_put(&budget->gpu_budgets, key_of(uuid)) : NULL;
    if (!slot) {
        free(gpu_budget);
        return NULL;
    }
    gpu_budget->budget = budget;
    snprintf(gpu_budget->uuid, sizeof(gpu_budget->uuid), "%s", uuid);
    return *slot = gpu_budget;
}

static int link_grant(struct gmd_grant *grant, struct gmd_budget *budget, const char *uuid)
{
    struct gmd_gpu_budget *gpu_budget = find_or_add_gpu_budget(budget, uuid);
    if (!gpu_budget)
        return -ENOMEM;
    grant->gpu_budgets[budget->kind] = gpu_budget;
    LIST_INSERT_HEAD(&gpu_budget->grants, grant, links[budget->kind]);
    return 0;
}

static void unlink_grant(struct gmd_grant *grant, size_t kind)
{
    struct gmd_gpu_budget *gpu_budget = grant->gpu_budgets[kind];
    if (!gpu_budget)
        return;

    grant->gpu_budgets[kind] = NULL;
    LIST_REMOVE(grant, links[kind]);
    if (LIST_EMPTY(&gpu_budget->grants)) {
        struct gmd_map *siblings = &gpu_budget->budget->gpu_budgets;
        gmd_map_erase(siblings, gmd_map_find(siblings, key_of(gpu_budget->uuid)));
        free(gpu_budget);
    }
}

static void free_grant(struct gmd_grant *grant)
{
    for (size_t kind = 0; kind < GMD_N_BUDGET_KINDS; kind++)
        unlink_grant(grant, kind);
    free(grant);
}

int gmd_member_add_gpu(struct gmd_member *member, const char *uuid, uint32_t ordinal)
{
    if (gmd_array_reserve(&member->grants, &member->grants_capacity, member->n_grants + 1,
                          sizeof(struct gmd_grant *)) < 0)
        return -ENOMEM;
    struct gmd_grant *grant = malloc(sizeof(*grant));
    if (!grant)
        return -ENOMEM;

    *grant = (struct gmd_grant){
        .member = member, .gpu = (uint32_t)member->n_grants + 1, .ordinal = ordinal};
    for (size_t kind = 0; kind < GMD_N_BUDGET_KINDS; kind++) {
        if (member->budgets[kind] && link_grant(grant, member->budgets[kind], uuid) < 0) {
            free_grant(grant);
            return -ENOMEM;
        }
    }
    member->grants[member->n_grants++] = grant;
    gmd_grant_update(grant);
    return 0;
}

void gmd_grant_update(struct gmd_grant *grant)
{
    for (size_t kind = 0; kind < GMD_N_BUDGET_KINDS; kind++)
        if (grant->gpu_budgets[kind])
            add_up_gpu_budget(grant->gpu_budgets[kind]);
}

static void leave_budget(struct gmd_member *member, size_t kind)
{
    struct gmd_budget *budget = member->budgets[kind];
    if (!budget)
        return;

    for (size_t i = 0; i < member->n_grants; i++)
        unlink_grant(member->grants[i], kind);
    member->budgets[kind] = NULL;
    LIST_REMOVE(member, links[kind]);
    budget->n_members--;
    add_up(budget);
}

static int join_budget(struct gmd_member *member, struct gmd_budget *budget)
{
    /* The grants in that one are what says which GPUs the member has. */
    assert(budget->kind != GMD_BUDGET_RUN || member->n_grants == 0);

    member->budgets[budget->kind] = budget;
    LIST_INSERT_HEAD(&budget->members, member, links[budget->kind]);
    budget->n_members++;
    for (size_t i = 0; i < member->n_grants; i++) {
        struct gmd_grant *grant = member->grants[i];
        if (link_grant(grant, budget, grant->gpu_budgets[GMD_BUDGET_RUN]->uuid) < 0) {
            leave_budget(member, budget->kind);
            return -ENOMEM;
        }
    }
    return 0;
}

int gmd_member_move(struct gmd_member *member, enum gmd_budget_kind kind, struct gmd_budget *budget,
                    struct gmd_limit cap)
{
    if (member->budgets[kind] != budget) {
        leave_budget(member, kind);
        if (budget && join_budget(member, budget) < 0)
            return -ENOMEM;
    }
    member->caps[kind] = cap;
    if (budget)
        add_up(budget);
    return 0;
}

void gmd_member_leave(struct gmd_member *member)
{
    for (size_t kind = 0; kind < GMD_N_BUDGET_KINDS; kind++)
        leave_budget(member, kind);
    for (size_t i = 0; i < member->n_grants; i++)
        free(member->grants[i]);
    free(member->grants);
    free(member->asked);
    *member = (struct gmd_member){0};
}

static bool are_valid(const Gmd__AskedLimits *asked)
{
    if (!asked)
        return true;
    if (asked->n_memory_bytes != asked->n_sm_percent || asked->n_sm_percent > GMD_TERMS_ROWS)
        return false;
    for (size_t row = 0; row < asked->n_sm_percent; row++)
        if (asked->sm_percent[row] > 100 || asked->memory_bytes[row] > INT64_MAX)
            return false;
    return true;
}

static void copy_asked(struct gmd_asked_limits *to, const Gmd__AskedLimits *from)
{
    *to = (struct gmd_asked_limits){.n_rows = from ? from->n_sm_percent : 0};
    for (size_t row = 0; row < to->n_rows; row++) {
        to->memory_bytes[row] = from->memory_bytes[row];
        to->sm_percent[row] = from->sm_percent[row];
    }
}

int gmd_member_ask(struct gmd_member *member, const Gmd__LimitAsk *ask)
{
    if (!are_valid(ask->job) || !are_valid(ask->shared))
        return -EBADMSG;
    if (!member->asked)
        member->asked = calloc(GMD_BUDGET_SHARED + 1, sizeof(*member->asked));
    if (!member->asked)
        return -ENOMEM;

    copy_asked(&member->asked[GMD_BUDGET_RUN], ask->job);
    copy_asked(&member->asked[GMD_BUDGET_SHARED], ask->shared);
    for (size_t kind = 0; kind < GMD_N_BUDGET_KINDS; kind++)
        if (member->budgets[kind])
            add_up(member->budgets[kind]);
    return 0;
}
