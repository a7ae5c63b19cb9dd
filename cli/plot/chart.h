/* A timeline answer, made ready for any way of drawing it. Times are seconds after its start. */
#ifndef GMD_CLI_PLOT_CHART_H
#define GMD_CLI_PLOT_CHART_H

#include "cli/render/label.h"

struct gmd_chart_group {
    char *name; /* Printable. */
    struct gmd_label maximum;
    double max_seconds; /* Or NAN. */
    uint32_t colour;
    bool is_other;
};

struct gmd_chart_oom {
    double seconds;
    struct gmd_label text;
};

struct gmd_chart {
    json_object *answer; /* Borrowed. */
    char *title;         /* This and the notes are printable. */
    struct gmd_words notes;
    struct gmd_chart_group *groups; /* Largest first, and the rest last. */
    size_t *bands;                  /* Indexes of groups, from the bottom of the stack up. */
    size_t n_groups;
    struct gmd_chart_oom *ooms; /* Earliest first. Of repeats, the first and the last. */
    size_t n_ooms;
    double start_time; /* Unix seconds. */
    double from, to;   /* from < to. */
    double peak_bytes, peak_seconds;
    struct gmd_label peak; /* "peak 1.5 GiB at 2.0 s". */
    double capacity_bytes; /* Of the GPU, if there is one and the peak comes near it; else 0. */
};

void gmd_chart_init(struct gmd_chart *chart, json_object *answer);
void gmd_chart_deinit(struct gmd_chart *chart);

/*
 * Cuts time into n_columns, and gives the highest moment of each, so that the briefest spike fills
 * a column. Returns a heap array: for each column, the top of each band in bytes.
 */
double *gmd_chart_columns(const struct gmd_chart *chart, size_t n_columns);

/* The column that a time falls in, or the nearest. */
size_t gmd_chart_column_of(const struct gmd_chart *chart, double seconds, size_t n_columns);

/* Sets is_gap for each column that a gap touches. */
void gmd_chart_find_gaps(const struct gmd_chart *chart, bool *is_gap, size_t n_columns);

/* Seconds after the start for a Unix time of the answer. */
double gmd_chart_seconds(const struct gmd_chart *chart, json_object *time);

/* "time since 2026-01-31 14:05:30". */
struct gmd_label gmd_chart_time_caption(const struct gmd_chart *chart);

#endif
