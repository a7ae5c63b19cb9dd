/* The terminal, through ncurses. It is given back as it was on every way out. One at a time. */
#ifndef GMD_CLI_TOP_TERMINAL_H
#define GMD_CLI_TOP_TERMINAL_H

#include "cli/top/view.h"

/* Returns 0, or -ENOTTY with error filled in. */
int gmd_terminal_open(struct gmd_error *error);
void gmd_terminal_close(void);

/*
 * Waits for a key, a resize or one of top's descriptors. Returns false if it is time to leave, as
 * after Ctrl-C or a hang-up.
 */
bool gmd_terminal_wait(const struct gmd_top *top, uint64_t now_ns);

/* The next key that was pressed, or GMD_KEY_NONE. */
uint32_t gmd_terminal_key(void);

void gmd_terminal_show(struct gmd_top *top, uint64_t now_ns);

#endif
