/* A table that fits the screen: long text is shortened first, then optional columns go. */
#ifndef GMD_CLI_RENDER_TABLE_H
#define GMD_CLI_RENDER_TABLE_H

#include "cli/render/fit.h"
#include "cli/render/screen.h"

#define GMD_TABLE_MAX_COLUMNS 24

struct gmd_column {
    const char *title;
    bool right;          /* Aligned to the right. */
    bool sparse;         /* Left out when it holds nothing but "", "-" and "0 B". */
    unsigned expendable; /* The highest goes first when room is short; 0 never does. */
    gmd_fit_fn *fit;     /* How to shorten a cell; NULL for figures. */
    size_t min_width;    /* With fit: other columns go before this one gets narrower. */
};

struct gmd_cell {
    char *text;
    enum gmd_style style;
};

struct gmd_table {
    const struct gmd_column *columns; /* Borrowed. */
    size_t n_columns;
    size_t indent;
    struct gmd_cell *cells;
    size_t n_cells;
    size_t capacity;
};

#define GMD_TABLE_INIT(array)                                                                      \
    {                                                                                              \
        .columns = (array), .n_columns = sizeof(array) / sizeof((array)[0])                        \
    }

/* Cells fill the rows from left to right. */
void gmd_table_add(struct gmd_table *table, enum gmd_style style, const char *text);
GMD_PRINTF(3)
void gmd_table_addf(struct gmd_table *table, enum gmd_style style, const char *format, ...);
/* Leaves the cells before the row's last one empty. */
void gmd_table_skip_to_last(struct gmd_table *table);

/* Prints the table and frees its cells. */
void gmd_table_finish(struct gmd_table *table, struct gmd_screen *screen);

#endif
