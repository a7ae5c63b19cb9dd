#include "injector/stream/status.h"

#include "injector/hooks/hooks.h"
#include "injector/kernels/kernels.h"
#include "injector/kernels/rows.h"
#include "injector/queries/oom.h"

static char *text(const char *reason)
{
    return (char *)(reason ? reason : protobuf_c_empty_string);
}

Gmd__Status gmd_status_read(const struct gmd_ledger_changes *memory,
                            const struct gmd_activity_totals *activity)
{
    Gmd__Status status = GMD__STATUS__INIT;

    status.memory_records_made = memory->n_made;
    status.memory_records_dropped = memory->n_dropped;
    status.activity_records_made = activity->n_made;
    status.activity_records_dropped = activity->n_dropped;
    status.kernel_state = activity->state;
    status.kernels_incomplete_reason = text(activity->incomplete_reason);
    status.ledger_incomplete_reason = text(gmd_ledger_incomplete_reason());
    status.ooms_unreported = gmd_oom_count_unreported();
    status.hooks = gmd_hooks_in_use();
    status.hooks_reason = text(gmd_hooks_reason());
    status.counts_launches = gmd_rows_are_kept();
    status.launches_incomplete_reason =
        text(status.counts_launches ? gmd_rows_incomplete_reason() : NULL);
    status.has_cupti = gmd_recording_has_cupti();
    status.cupti_problem = text(gmd_recording_problem());
    return status;
}

bool gmd_status_is_news(const Gmd__Status *status, const Gmd__Status *last)
{
#define DIFFERS(field) (status->field != last->field)
    return DIFFERS(memory_records_dropped) || DIFFERS(activity_records_dropped) ||
           DIFFERS(kernel_state) || DIFFERS(kernels_incomplete_reason) ||
           DIFFERS(ledger_incomplete_reason) || DIFFERS(ooms_unreported) || DIFFERS(hooks) ||
           DIFFERS(counts_launches) || DIFFERS(launches_incomplete_reason) || DIFFERS(has_cupti) ||
           DIFFERS(cupti_problem) || DIFFERS(is_suspended);
}
