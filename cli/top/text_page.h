/* Catches what the renderers draw as lines, which keep the escape sequences of their styles. */
#ifndef GMD_CLI_TOP_TEXT_PAGE_H
#define GMD_CLI_TOP_TEXT_PAGE_H

#include "cli/render/screen.h"

/* Must not move between init and deinit. */
struct gmd_text_page {
    struct gmd_screen screen;
    size_t width;
    char *text;
    size_t size_bytes;
};

void gmd_text_page_init(struct gmd_text_page *page, size_t width, bool has_unicode);
void gmd_text_page_deinit(struct gmd_text_page *page);

size_t gmd_text_page_n_lines(struct gmd_text_page *page);

/* Appends the lines of `from` that start at `first`: n_lines of them, or as many as there are. */
void gmd_text_page_copy(struct gmd_text_page *page, struct gmd_text_page *from, size_t first,
                        size_t n_lines);

/* A run of text in one style, already cut at the page's width. */
struct gmd_text_run {
    size_t line;
    const char *text;
    size_t length;
    bool is_bold;
    bool is_dim;
    int colour; /* ANSI's number, or -1. */
};

typedef void gmd_text_run_fn(void *context, const struct gmd_text_run *run);

/* Visits every run in order. Each line has at least one, which may be empty. */
void gmd_text_page_visit(struct gmd_text_page *page, gmd_text_run_fn *visit, void *context);

/* Writes the page with no styles. */
void gmd_text_page_print(struct gmd_text_page *page, FILE *file);

#endif
