/* Where text for people goes. All that passes through here has its control characters spelled. */
#ifndef GMD_CLI_RENDER_SCREEN_H
#define GMD_CLI_RENDER_SCREEN_H

#include "cli/base/options.h"

enum gmd_style {
    GMD_PLAIN,
    GMD_BOLD,
    GMD_DIM,
    GMD_ACCENT,
    GMD_GOOD,
    GMD_WARNING,
    GMD_BAD,
};

struct gmd_screen {
    FILE *file;
    size_t width; /* In columns; SIZE_MAX if it is no terminal, and nothing is then cut. */
    bool has_colour;
    bool has_unicode;
    bool is_live;           /* In `top`, where a hint about an option would mislead. */
    struct gmd_words notes; /* Owned: footnotes not yet printed. */
};

/* Call once, first. Reads the locale. */
void gmd_screen_setup(void);

void gmd_screen_init(struct gmd_screen *screen, FILE *file);
/* Prints the footnotes that are left. */
void gmd_screen_deinit(struct gmd_screen *screen);

/* A paragraph, wrapped between words. */
GMD_PRINTF(4)
void gmd_screen_say(struct gmd_screen *screen, enum gmd_style style, size_t indent,
                    const char *format, ...);

/* Part of a line, neither wrapped nor cut. */
void gmd_screen_put(struct gmd_screen *screen, enum gmd_style style, const char *text);
void gmd_screen_pad(struct gmd_screen *screen, size_t width);
void gmd_screen_newline(struct gmd_screen *screen);

/* Returns the footnote's number. The same text gets the same number. */
GMD_PRINTF(2) size_t gmd_screen_note(struct gmd_screen *screen, const char *format, ...);
void gmd_screen_print_notes(struct gmd_screen *screen);

#endif
