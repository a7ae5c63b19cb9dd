#include "daemon/core/core.h"

#include <unistd.h>

#include "common/clock.h"
#include "common/common.h"
#include "daemon/core/log.h"
#include "proto/frame.h"

/* The two clocks are slewed together, so a larger change of their offset is a step. */
#define CLOCK_STEP_NS (100 * GMD_MS)

void gmd_node_event_init(struct gmd_node_event *out, uint64_t unix_offset_ns)
{
    *out = (struct gmd_node_event){.event = GMD__EVENT__INIT, .node = GMD__NODE__INIT};
    gethostname(out->host, sizeof(out->host) - 1);
    out->node.format_version = GMD_CAPTURE_VERSION;
    out->node.release = GMD_VERSION;
    out->node.host = out->host;
    out->event.time_ns = gmd_now_ns();
    out->node.unix_ns = out->event.time_ns + unix_offset_ns;
    out->event.body_case = GMD__EVENT__BODY_NODE;
    out->event.node = &out->node;
}

void gmd_core_follow_clock(struct gmd_core *core)
{
    uint64_t offset_ns = gmd_unix_offset_ns();
    uint64_t step_ns = offset_ns - gmd_model_unix_offset_ns(core->model);

    if (GMD_MIN(step_ns, 0 - step_ns) >= CLOCK_STEP_NS)
        gmd_model_set_unix_offset(core->model, offset_ns);
}

int gmd_core_apply(struct gmd_core *core, Gmd__Event *event, struct gmd_error *error)
{
    static struct gmd_rate log_rate;
    uint64_t n_reduced = gmd_model_n_reduced(core->model);

    event->time_ns = gmd_now_ns();
    int r = gmd_model_apply(core->model, event, error);
    if (gmd_model_n_reduced(core->model) > n_reduced &&
        gmd_rate_allows(&log_rate, 600 * GMD_SECOND, 1, event->time_ns))
        gmd_log("a memory quota is reached; dropping stacks and thinning timelines to keep totals "
                "exact (raise max_user_model_bytes or max_model_bytes)");
    if (r == 0)
        core->on_applied(core->context, event);
    return r;
}

void gmd_core_apply_or_log(struct gmd_core *core, Gmd__Event *event)
{
    static struct gmd_rate log_rate;
    struct gmd_error error;
    if (gmd_core_apply(core, event, &error) < 0 &&
        gmd_rate_allows(&log_rate, 60 * GMD_SECOND, 8, event->time_ns))
        gmd_log("%s", error.message);
}
