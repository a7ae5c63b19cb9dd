/*
 * Makes everybody else's calls to some of a library's functions come to ours. It writes data only:
 * the library's symbol table, for look-ups yet to come, and the slots that the loader has already
 * filled. Each page gets its protection back.
 */
#ifndef GMD_INJECTOR_CUPTI_REDIRECT_H
#define GMD_INJECTOR_CUPTI_REDIRECT_H

#include <stdbool.h>
#include <stddef.h>

struct gmd_redirect {
    const char *name;
    void *real; /* NULL: the library has no such function, and the row is skipped. */
    void *ours;
};

/* Told of each object that was already bound to a row's function. The loader's lock is held. */
typedef void gmd_bound_fn(const struct gmd_redirect *row, const char *object_path);

/*
 * Returns 0 or a negative errno. After a failure some calls may be redirected and others not, so
 * ours must then behave exactly as the real ones.
 */
int gmd_redirect(const struct gmd_redirect *rows, size_t n_rows, gmd_bound_fn *on_bound);

/* True if a loaded object is linked against such a library, as opposed to opening it by hand. */
bool gmd_redirect_is_linked(const char *name_prefix);

#endif
