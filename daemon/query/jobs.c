/* The step that chooses whom `jobs` waits for. The contract is in steps.h. */
#include "daemon/daemon.h"
#include "daemon/query/steps.h"

static int add_target(void *context, uint32_t key)
{
    return gmd_query_add_target(context, key);
}

static int select_jobs(struct gmd_query *query)
{
    return gmd_model_visit_unmerged(query->daemon->model, &query->selector, add_target, query);
}

const struct gmd_step gmd_step_select_jobs = {select_jobs, NULL, 0};
