/*
 * The words in which the loader has put a library's imported functions, and writing to such data.
 * The library must be wholly loaded, and stay so. No lock is taken.
 */
#ifndef GMD_INJECTOR_STACKS_IMPORTS_H
#define GMD_INJECTOR_STACKS_IMPORTS_H

#include "injector/stacks/image.h"

/* Stops at the first result other than 0, and returns that. */
typedef int gmd_import_fn(const struct gmd_image *image, uintptr_t *slot, const char *name,
                          void *context);
int gmd_imports_visit(const struct gmd_image *image, gmd_import_fn *visit, void *context);

/*
 * Has the image call ours in place of the function that it imports by that name from the library
 * with that file name. First sets *real, a pointer to a function, to what it would have called.
 * Returns 0, -ENOENT if there is no such import, or the error of mprotect.
 */
int gmd_imports_redirect(const struct gmd_image *image, const char *name, const char *library,
                         void *real, void *ours);

/*
 * The page gets its protection back. Returns 0, -ENOENT if the word is not in this image, or the
 * error of mprotect.
 */
int gmd_image_write(const struct gmd_image *image, uintptr_t *word, uintptr_t value);

#endif
