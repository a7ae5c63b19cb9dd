/* An executable or shared library as it lies in memory. It must stay loaded during each call. */
#ifndef GMD_INJECTOR_STACKS_IMAGE_H
#define GMD_INJECTOR_STACKS_IMAGE_H

#include <link.h>
#include <stdbool.h>
#include <stdint.h>

struct gmd_address_range {
    uintptr_t start;
    size_t size_bytes;
};

static inline bool gmd_address_range_holds(struct gmd_address_range span, uintptr_t address)
{
    return address - span.start < span.size_bytes;
}

struct gmd_image {
    const char *name; /* The loader's; empty for the main program. */
    uintptr_t bias;
    const ElfW(Phdr) * headers;
    size_t n_headers;
};

/* From a struct dl_phdr_info. */
#define GMD_IMAGE_OF(info)                                                                         \
    ((struct gmd_image){(info)->dlpi_name, (info)->dlpi_addr, (info)->dlpi_phdr,                   \
                        (info)->dlpi_phnum})

/* From the first page to the last byte of the loaded segments. */
struct gmd_address_range gmd_image_extent(const struct gmd_image *image);

/* The first segment of the type, or zero. */
struct gmd_address_range gmd_image_segment(const struct gmd_image *image, uint32_t type);

/* The loaded, readable segment that holds the address, or zero. */
struct gmd_address_range gmd_image_segment_at(const struct gmd_image *image, uintptr_t address);

/* Where in the file the address was loaded from, or -1. */
int64_t gmd_image_file_offset(const struct gmd_image *image, uintptr_t address);

/* Zero if there is none. */
struct gmd_address_range gmd_image_build_id(const struct gmd_image *image);

/* An exported symbol, or zero. Unlike dlsym, it takes no lock and leaves dlerror alone. */
struct gmd_address_range gmd_image_symbol(const struct gmd_image *image, const char *name);

/* The value of an entry of the dynamic section, or 0; and the table that it points to, or NULL. */
uintptr_t gmd_image_dynamic(const struct gmd_image *image, ElfW(Sxword) tag);
const void *gmd_image_table(const struct gmd_image *image, ElfW(Sxword) tag);

#endif
