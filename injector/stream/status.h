/* The Status report: what has been made and lost, and how the process is traced. Sender only. */
#ifndef GMD_INJECTOR_STREAM_STATUS_H
#define GMD_INJECTOR_STREAM_STATUS_H

#include "injector/cupti/activity_queue.h"
#include "injector/ledger/ledger.h"

/* Its strings last for good. */
Gmd__Status gmd_status_read(const struct gmd_ledger_changes *memory,
                            const struct gmd_activity_totals *activity);

/* True if anything but the counts of records made differs. Any status differs from all zeros. */
bool gmd_status_is_news(const Gmd__Status *status, const Gmd__Status *last);

#endif
