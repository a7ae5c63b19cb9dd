#include "injector/stacks/image.h"

#include "common/common.h"
#include "injector/stacks/peek.h"

static struct gmd_address_range span_of(const struct gmd_image *image, const ElfW(Phdr) * header)
{
    return (struct gmd_address_range){image->bias + header->p_vaddr, header->p_memsz};
}

struct gmd_address_range gmd_image_extent(const struct gmd_image *image)
{
    uintptr_t start = UINTPTR_MAX;
    uintptr_t end = 0;

    for (size_t i = 0; i < image->n_headers; i++) {
        if (image->headers[i].p_type != PT_LOAD)
            continue;
        struct gmd_address_range span = span_of(image, &image->headers[i]);
        start = GMD_MIN(start, span.start & ~((uintptr_t)getpagesize() - 1));
        end = GMD_MAX(end, span.start + span.size_bytes);
    }
    return start < end ? (struct gmd_address_range){start, end - start}
                       : (struct gmd_address_range){0};
}

struct gmd_address_range gmd_image_segment(const struct gmd_image *image, uint32_t type)
{
    for (size_t i = 0; i < image->n_headers; i++)
        if (image->headers[i].p_type == type)
            return span_of(image, &image->headers[i]);
    return (struct gmd_address_range){0};
}

static const ElfW(Phdr) * header_at(const struct gmd_image *image, uintptr_t address)
{
    for (size_t i = 0; i < image->n_headers; i++) {
        const ElfW(Phdr) *header = &image->headers[i];
        if (header->p_type == PT_LOAD && (header->p_flags & PF_R) &&
            gmd_address_range_holds(span_of(image, header), address))
            return header;
    }
    return NULL;
}

struct gmd_address_range gmd_image_segment_at(const struct gmd_image *image, uintptr_t address)
{
    const ElfW(Phdr) *header = header_at(image, address);
    return header ? span_of(image, header) : (struct gmd_address_range){0};
}

int64_t gmd_image_file_offset(const struct gmd_image *image, uintptr_t address)
{
    const ElfW(Phdr) *header = header_at(image, address);
    return header ? (int64_t)(address - span_of(image, header).start + header->p_offset) : -1;
}

static struct gmd_address_range build_id_in(struct gmd_address_range notes, size_t alignment)
{
    ElfW(Nhdr) note;

    for (size_t at = 0; at + sizeof(note) <= notes.size_bytes;) {
        memcpy(&note, gmd_pointer(notes.start + at), sizeof(note));
        size_t name = at + sizeof(note);
        size_t body = (name + note.n_namesz + alignment - 1) & ~(alignment - 1);
        if (body + note.n_descsz > notes.size_bytes)
            break;
        if (note.n_type == NT_GNU_BUILD_ID && note.n_namesz == sizeof("GNU") &&
            memcmp(gmd_pointer(notes.start + name), "GNU", sizeof("GNU")) == 0)
            return (struct gmd_address_range){notes.start + body, note.n_descsz};
        at = (body + note.n_descsz + alignment - 1) & ~(alignment - 1);
    }
    return (struct gmd_address_range){0};
}

struct gmd_address_range gmd_image_build_id(const struct gmd_image *image)
{
    for (size_t i = 0; i < image->n_headers; i++) {
        if (image->headers[i].p_type != PT_NOTE)
            continue;
        struct gmd_address_range notes = span_of(image, &image->headers[i]);
        if (!gmd_address_range_holds(gmd_image_segment_at(image, notes.start),
                                     notes.start + notes.size_bytes - 1))
            continue;
        struct gmd_address_range id = build_id_in(notes, image->headers[i].p_align == 8 ? 8 : 4);
        if (id.size_bytes > 0)
            return id;
    }
    return (struct gmd_address_range){0};
}

uintptr_t gmd_image_dynamic(const struct gmd_image *image, ElfW(Sxword) tag)
{
    const ElfW(Dyn) *entry = gmd_pointer(gmd_image_segment(image, PT_DYNAMIC).start);

    for (; entry && entry->d_tag != DT_NULL; entry++)
        if (entry->d_tag == tag)
            return entry->d_un.d_val;
    return 0;
}

const void *gmd_image_table(const struct gmd_image *image, ElfW(Sxword) tag)
{
    uintptr_t address = gmd_image_dynamic(image, tag);

    /* The loader adds the bias in place, unless the section is read-only. */
    if (address && !header_at(image, address))
        address += image->bias;
    return header_at(image, address) ? gmd_pointer(address) : NULL;
}

struct gmd_address_range gmd_image_symbol(const struct gmd_image *image, const char *name)
{
    const uint32_t *table = gmd_image_table(image, DT_GNU_HASH);
    const ElfW(Sym) *symbols = gmd_image_table(image, DT_SYMTAB);
    const char *names = gmd_image_table(image, DT_STRTAB);
    if (!table || !symbols || !names || table[0] == 0)
        return (struct gmd_address_range){0};

    uint32_t n_buckets = table[0];
    uint32_t first_hashed = table[1];
    const uint32_t *buckets = table + 4 + table[2] * (sizeof(ElfW(Addr)) / sizeof(uint32_t));
    const uint32_t *chains = buckets + n_buckets;

    uint32_t hash = 5381;
    for (const char *c = name; *c; c++)
        hash = hash * 33 + (unsigned char)*c;

    for (uint32_t i = buckets[hash % n_buckets]; i != 0 && i >= first_hashed; i++) {
        if (symbols[i].st_shndx != SHN_UNDEF && strcmp(names + symbols[i].st_name, name) == 0)
            return (struct gmd_address_range){image->bias + symbols[i].st_value,
                                              symbols[i].st_size};
        if (chains[i - first_hashed] & 1)
            break;
    }
    return (struct gmd_address_range){0};
}
