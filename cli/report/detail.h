/* The answers that the report shows of one process. */
#ifndef GMD_CLI_REPORT_DETAIL_H
#define GMD_CLI_REPORT_DETAIL_H

#include "cli/report/collector.h"

/* process is a row of the listing. The caller puts the result. */
json_object *gmd_report_detail(struct gmd_report_collector *collector, json_object *process);

#endif
