/* The rows of the process table: which are shown, in what order, and which one is chosen. */
#ifndef GMD_CLI_TOP_PROCESS_LIST_H
#define GMD_CLI_TOP_PROCESS_LIST_H

#include "cli/render/listing.h"

#define GMD_FILTER_BYTES 64

/* Zero means empty, unfiltered and in the first order. */
struct gmd_process_list {
    json_object *processes; /* A reference of its own. */
    struct gmd_row *rows;   /* Those that pass the filter, in order. */
    size_t n_rows;
    size_t n_unfiltered;
    size_t cursor;
    bool has_moved; /* Until then, the cursor stays on top and follows no process. */
    size_t order;
    bool is_reversed;
    char filter[GMD_FILTER_BYTES]; /* Words, all of which a row must contain. */
};

/* Takes a list of PROCESS, or NULL. The cursor follows its process. */
void gmd_process_list_set(struct gmd_process_list *list, json_object *processes);

/* Call after changing the filter or is_reversed. */
void gmd_process_list_refresh(struct gmd_process_list *list);

/* step is 1 for the next column, or -1. */
void gmd_process_list_change_order(struct gmd_process_list *list, int step);

/* "DRIVER, largest first". */
struct gmd_label gmd_process_list_order_name(const struct gmd_process_list *list);

void gmd_process_list_move(struct gmd_process_list *list, long n_rows);

/* The PROCESS under the cursor, or NULL. */
json_object *gmd_process_list_chosen(const struct gmd_process_list *list);

void gmd_process_list_deinit(struct gmd_process_list *list);

#endif
