#include "injector/cupti/redirect.h"

#include <dlfcn.h>
#include <errno.h>
#include <link.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>

#include "common/common.h"
#include "injector/stacks/imports.h"
#include "injector/stacks/peek.h"

struct work {
    const struct gmd_redirect *rows;
    size_t n_rows;
    gmd_bound_fn *on_bound;
    uintptr_t lowest, highest; /* Of the real functions. */
    uintptr_t *symbol_value;   /* For write_symbol. */
    uintptr_t target;
};

static int write_symbol(struct dl_phdr_info *object, size_t size, void *context)
{
    const struct work *work = context;
    (void)size;

    int r = gmd_image_write(&GMD_IMAGE_OF(object), work->symbol_value,
                            work->target - object->dlpi_addr);
    if (r == -ENOENT)
        return 0;
    return r < 0 ? r : 1;
}

static int redirect_symbol(const struct gmd_redirect *row)
{
    Dl_info info;
    ElfW(Sym) *symbol = NULL;

    if (!dladdr1(row->real, &info, (void **)&symbol, RTLD_DL_SYMENT) || !symbol ||
        strcmp(info.dli_sname, row->name) != 0)
        return -ENOENT;

    struct work work = {.symbol_value = &symbol->st_value, .target = (uintptr_t)row->ours};
    int r = dl_iterate_phdr(write_symbol, &work);
    if (r == 0)
        return -ENOENT;
    return r < 0 ? r : 0;
}

static int redirect_slot(const struct gmd_image *image, uintptr_t *slot, const char *name,
                         void *context)
{
    const struct work *work = context;
    uintptr_t bound = __atomic_load_n(slot, __ATOMIC_RELAXED);

    (void)name;
    if (bound < work->lowest || bound > work->highest)
        return 0;
    for (const struct gmd_redirect *row = work->rows; row < work->rows + work->n_rows; row++) {
        if (row->real && bound == (uintptr_t)row->real) {
            work->on_bound(row, image->name);
            return gmd_image_write(image, slot, (uintptr_t)row->ours);
        }
    }
    return 0;
}

static int redirect_object(struct dl_phdr_info *object, size_t size, void *context)
{
    (void)size;
    return gmd_imports_visit(&GMD_IMAGE_OF(object), redirect_slot, context);
}

int gmd_redirect(const struct gmd_redirect *rows, size_t n_rows, gmd_bound_fn *on_bound)
{
    /*
     * Symbols first. dladdr waits for any dlopen on another thread, so an object that is loaded
     * meanwhile is either finished by the time its slots are searched, or binds to ours.
     */
    for (size_t i = 0; i < n_rows; i++) {
        int r = rows[i].real ? redirect_symbol(&rows[i]) : 0;
        if (r < 0)
            return r;
    }
    Dl_info unused;
    dladdr(rows, &unused);

    struct work work = {
        .rows = rows, .n_rows = n_rows, .on_bound = on_bound, .lowest = UINTPTR_MAX};
    for (size_t i = 0; i < n_rows; i++) {
        if (rows[i].real) {
            work.lowest = GMD_MIN(work.lowest, (uintptr_t)rows[i].real);
            work.highest = GMD_MAX(work.highest, (uintptr_t)rows[i].real);
        }
    }
    return dl_iterate_phdr(redirect_object, &work);
}

static int needs_library(struct dl_phdr_info *object, size_t size, void *prefix)
{
    const struct gmd_image image = GMD_IMAGE_OF(object);
    const ElfW(Dyn) *entry = gmd_pointer(gmd_image_segment(&image, PT_DYNAMIC).start);
    const char *names = gmd_image_table(&image, DT_STRTAB);

    (void)size;
    for (; names && entry->d_tag != DT_NULL; entry++)
        if (entry->d_tag == DT_NEEDED &&
            strncmp(names + entry->d_un.d_val, prefix, strlen(prefix)) == 0)
            return 1;
    return 0;
}

bool gmd_redirect_is_linked(const char *name_prefix)
{
    return dl_iterate_phdr(needs_library, (void *)name_prefix) != 0;
}
