#include "cli/render/table.h"

#include <assert.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

#include "common/common.h"

#define GAP 2U
#define MAX_PADDED_WIDTH 120U /* A longer cell pushes the rest of its own row along. */
#define LAST_RESORT_WIDTH 6U

/* A width of 0 hides the column. */
struct layout {
    size_t widths[GMD_TABLE_MAX_COLUMNS];
};

void gmd_table_add(struct gmd_table *table, enum gmd_style style, const char *text)
{
    int r = gmd_array_reserve(&table->cells, &table->capacity, table->n_cells + 1,
                              sizeof(*table->cells));
    gmd_must(r == 0 ? table->cells : NULL);
    table->cells[table->n_cells++] = (struct gmd_cell){gmd_printable(text), style};
}

void gmd_table_addf(struct gmd_table *table, enum gmd_style style, const char *format, ...)
{
    char *text;
    GMD_FORMAT_ARGUMENTS(text, format);
    gmd_table_add(table, style, text);
    free(text);
}

void gmd_table_skip_to_last(struct gmd_table *table)
{
    while (table->n_cells % table->n_columns != table->n_columns - 1)
        gmd_table_add(table, GMD_PLAIN, "");
}

static size_t natural_width(const struct gmd_table *table, size_t column)
{
    size_t width = strlen(table->columns[column].title);
    bool is_shown = !table->columns[column].sparse;

    for (size_t i = column; i < table->n_cells; i += table->n_columns) {
        const char *text = table->cells[i].text;
        size_t cell_width = gmd_fit_width(text);
        width = GMD_MAX(width, cell_width);
        is_shown = is_shown || (*text && strcmp(text, "-") != 0 && strcmp(text, "0 B") != 0);
    }
    return is_shown ? width : 0;
}

static size_t total_width(const struct gmd_table *table, const struct layout *layout)
{
    size_t total = 0;
    for (size_t i = 0; i < table->n_columns; i++)
        if (layout->widths[i] > 0)
            total += layout->widths[i] + (total > 0 ? GAP : 0);
    return total + table->indent;
}

/* Narrows the widest text column again and again. Returns whether the table then fits. */
static bool squeeze(const struct gmd_table *table, struct layout *layout, size_t width,
                    bool is_last_resort)
{
    for (size_t total = total_width(table, layout); total > width; total--) {
        size_t *widest = NULL;
        for (size_t i = 0; i < table->n_columns; i++) {
            size_t floor = is_last_resort ? LAST_RESORT_WIDTH : table->columns[i].min_width;
            if (table->columns[i].fit && layout->widths[i] > floor &&
                (!widest || layout->widths[i] > *widest))
                widest = &layout->widths[i];
        }
        if (!widest)
            return false;
        (*widest)--;
    }
    return true;
}

static bool drop_column(const struct gmd_table *table, struct layout *layout)
{
    size_t *victim = NULL;
    unsigned highest = 0;
    for (size_t i = 0; i < table->n_columns; i++) {
        if (layout->widths[i] > 0 && table->columns[i].expendable > highest) {
            highest = table->columns[i].expendable;
            victim = &layout->widths[i];
        }
    }
    if (victim)
        *victim = 0;
    return victim != NULL;
}

/* A figure is never cut: on a screen too narrow for those, the lines wrap. */
static struct layout lay_out(const struct gmd_table *table, size_t width)
{
    struct layout natural = {0};
    for (size_t i = 0; i < table->n_columns; i++)
        natural.widths[i] = natural_width(table, i);

    do {
        struct layout squeezed = natural;
        if (squeeze(table, &squeezed, width, false))
            return squeezed;
    } while (drop_column(table, &natural));

    squeeze(table, &natural, width, true);
    return natural;
}

static void print_row(const struct gmd_table *table, const struct layout *layout,
                      const struct gmd_cell *cells, struct gmd_screen *screen)
{
    size_t blanks = table->indent; /* Held back, so that no line ends with any. */

    for (size_t i = 0; i < table->n_columns; i++) {
        const struct gmd_column *column = &table->columns[i];
        if (layout->widths[i] == 0)
            continue;
        if (column->fit)
            column->fit(cells[i].text, layout->widths[i]);

        size_t padded_width = GMD_MIN(layout->widths[i], MAX_PADDED_WIDTH);
        size_t slack = padded_width - GMD_MIN(gmd_fit_width(cells[i].text), padded_width);
        blanks += column->right ? slack : 0;
        if (cells[i].text[0]) {
            gmd_screen_pad(screen, blanks);
            gmd_screen_put(screen, cells[i].style, cells[i].text);
            blanks = 0;
        }
        blanks += GAP + (column->right ? 0 : slack);
    }
    gmd_screen_newline(screen);
}

void gmd_table_finish(struct gmd_table *table, struct gmd_screen *screen)
{
    assert(table->n_columns <= GMD_TABLE_MAX_COLUMNS && table->n_cells % table->n_columns == 0);
    struct layout layout = lay_out(table, screen->width);

    struct gmd_cell titles[GMD_TABLE_MAX_COLUMNS];
    bool has_titles = false;
    for (size_t i = 0; i < table->n_columns; i++) {
        titles[i] = (struct gmd_cell){gmd_printable(table->columns[i].title), GMD_BOLD};
        has_titles = has_titles || titles[i].text[0];
    }
    if (has_titles)
        print_row(table, &layout, titles, screen);
    for (size_t i = 0; i < table->n_columns; i++)
        free(titles[i].text);

    for (size_t i = 0; i < table->n_cells; i += table->n_columns)
        print_row(table, &layout, &table->cells[i], screen);
    for (size_t i = 0; i < table->n_cells; i++)
        free(table->cells[i].text);
    free(table->cells);
    table->cells = NULL;
    table->n_cells = table->capacity = 0;
}
