#include "injector/base/report.h"

#include "proto/frame.h"
#include "proto/proto.h"
#include "proto/wire.pb-c.h"

int gmd_encode_report(struct gmd_buffer *out, Gmd__Report *report)
{
    Gmd__Request request = GMD__REQUEST__INIT;
    if (report->body_case == GMD__REPORT__BODY_HELLO)
        request.protocol_version = GMD_PROTOCOL_VERSION;
    request.body_case = GMD__REQUEST__BODY_REPORT;
    request.report = report;
    return gmd_frame_append(out, &request.base, GMD_FRAME_MAX_BYTES);
}
