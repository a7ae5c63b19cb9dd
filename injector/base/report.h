/*
 * Puts a report into a frame. Any thread.
 */
#ifndef GMD_INJECTOR_BASE_REPORT_H
#define GMD_INJECTOR_BASE_REPORT_H

#include "common/buffer.h"
#include "proto/report.pb-c.h"

/* Initialises a report whose body is the given field: GMD_REPORT(STATUS, status, &status). */
#define GMD_REPORT(name, field, value)                                                             \
    (Gmd__Report)                                                                                  \
    {                                                                                              \
        .base = PROTOBUF_C_MESSAGE_INIT(&gmd__report__descriptor),                                 \
        .body_case = GMD__REPORT__BODY_##name, .field = (value)                                    \
    }

/* Returns 0 or a negative errno. */
int gmd_encode_report(struct gmd_buffer *out, Gmd__Report *report);

#endif
