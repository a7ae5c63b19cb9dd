/* Asks the report's questions, and keeps the answers to a size that one page can hold. */
#ifndef GMD_CLI_REPORT_COLLECTOR_H
#define GMD_CLI_REPORT_COLLECTOR_H

#include "cli/render/allocator.h"
#include "cli/report/compact.h"
#include "cli/report/report.h"

#define GMD_REPORT_MOST_POINTS 4000U
#define GMD_REPORT_LEAST_ROWS 100U

struct gmd_report_collector {
    struct gmd_answer_source *source;
    const struct gmd_options *options;
    const struct gmd_suppressions *suppressions;
    struct gmd_compactor compactor;
    Gmd__Selector selector;
    size_t n_detailed;
    int failure; /* Once the source is lost, nothing more is asked. */
    struct gmd_error *error;
};

/* How many rows a table of one process may have. */
size_t gmd_report_rows(const struct gmd_report_collector *collector);
Gmd__Query gmd_report_query(struct gmd_report_collector *collector, Gmd__Topic topic);

/* Never NULL: a query that fails gives {"refusal": TEXT}. The caller puts the result. */
json_object *gmd_report_ask(struct gmd_report_collector *collector, const Gmd__Query *query);
json_object *gmd_report_ask_about(struct gmd_report_collector *collector, Gmd__Topic topic);

/* Moves the list's tail into "rest", as sums, so that the whole still adds up. Returns answer. */
json_object *gmd_report_limit(json_object *answer, const char *list_name, size_t n_kept);

/* Frees text, which may be NULL. */
void gmd_report_set_sentence(json_object *object, const char *name, char *text);
json_object *gmd_report_framework(const struct gmd_framework *framework);

#endif
