/* Finds a description of the terminal, also on a host that has none: containers often do not. */
#ifndef GMD_CLI_TOP_TERMINFO_H
#define GMD_CLI_TOP_TERMINFO_H

#include "cli/base/message.h"

/*
 * Returns the name to give ncurses: $TERM if the host describes it, else that of a built-in ANSI
 * terminal, for which it sets $TERMINFO. Returns NULL with error filled in if neither will do.
 */
const char *gmd_terminfo_choose(struct gmd_error *error);

#endif
