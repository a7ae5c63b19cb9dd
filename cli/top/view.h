/* Lays one screen of `top` out. */
#ifndef GMD_CLI_TOP_VIEW_H
#define GMD_CLI_TOP_VIEW_H

#include "cli/top/text_page.h"
#include "cli/top/top.h"

struct gmd_top_view {
    struct gmd_text_page page;
    size_t height;      /* SIZE_MAX for print: every row, and no line of keys. */
    size_t cursor_line; /* SIZE_MAX for none. */
    bool is_old;        /* The first line says that the figures below it are not current. */
};

/* Fills an empty page, and scrolls top so that its cursor shows. */
void gmd_top_view_draw(struct gmd_top_view *view, struct gmd_top *top, uint64_t now_ns);

#endif
