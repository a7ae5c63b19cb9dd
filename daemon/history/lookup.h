/* What the searches for a client's query share. Loop thread only. */
#ifndef GMD_DAEMON_HISTORY_LOOKUP_H
#define GMD_DAEMON_HISTORY_LOOKUP_H

#include "daemon/history/state.h"

/* Returns a search for the selector, or NULL if memory ran out. */
struct gmd_search *gmd_lookup_new(const Gmd__Selector *selector, const struct gmd_viewer *viewer);

/*
 * Returns 0 if the search may be read, with what the results may lack in `note`, which is empty if
 * they are whole. Else returns a negative errno with the cause there.
 */
int gmd_lookup_check(const struct gmd_history *history, const struct gmd_search *search,
                     struct gmd_error *note);

#endif
