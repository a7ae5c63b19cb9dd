#include "injector/stacks/loader.h"

#include <dlfcn.h>
#include <limits.h>
#include <stdatomic.h>

#include "common/common.h"
#include "injector/stacks/epoch.h"
#include "injector/stacks/memo.h"
#include "injector/stacks/peek.h"

#define LIBRARIES_MAX 16384U
#define LINK_MAP_MAX_WORDS 160U
#define N_TRIES 8

/* glibc's struct dl_find_object, so that a build on an older glibc still uses it on a newer one. */
struct found_object {
    uint64_t flags;
    uintptr_t start;
    uintptr_t end;
    const struct link_map *map;
    uint64_t rest[12];
};

/* A library's program headers. */
struct table {
    uintptr_t address;
    size_t n_headers;
    uintptr_t end; /* Of the segments that they describe. */
};

static int (*find_object)(const void *address, struct found_object *out);
static const struct link_map *first_map;
static _Atomic uint64_t vacant[256]; /* Hashes of a page that holds no library, and the epoch. */

static int take_first(struct dl_phdr_info *info, size_t info_bytes, void *out)
{
    (void)info_bytes;
    *(struct gmd_image *)out = GMD_IMAGE_OF(info);
    return 1;
}

void gmd_loader_init(struct gmd_image *main_program)
{
    void *program = dlopen(NULL, RTLD_LAZY);
    if (program && dlinfo(program, RTLD_DI_LINKMAP, &first_map) == 0)
        gmd_epoch_init(first_map);
    *(void **)&find_object = dlvsym(RTLD_DEFAULT, "_dl_find_object", "GLIBC_2.35");
    dl_iterate_phdr(take_first, main_program);
}

bool gmd_loader_is_slow(void)
{
    return !find_object;
}

/* True if the headers at table->address are the library's. Sets table->end. */
static bool check_table(struct table *table, const struct link_map *map)
{
    bool is_match = false;

    table->end = 0;
    for (size_t i = 0; i < table->n_headers; i++) {
        ElfW(Phdr) header;
        if (!gmd_copy(&header, table->address + i * sizeof(header), sizeof(header)))
            return false;
        uintptr_t start = map->l_addr + header.p_vaddr;
        is_match |= header.p_type == PT_DYNAMIC && start == (uintptr_t)map->l_ld;
        if (header.p_type == PT_LOAD)
            table->end = GMD_MAX(table->end, start + header.p_memsz);
    }
    return is_match;
}

/* The library may be going away, so everything is copied. */
static bool find_table(struct table *out, uintptr_t start, uintptr_t map_address)
{
    struct link_map map;
    ElfW(Ehdr) elf;
    if (!gmd_copy(&map, map_address, sizeof(map)) || !gmd_copy(&elf, start, sizeof(elf)) ||
        memcmp(elf.e_ident, ELFMAG, SELFMAG) != 0)
        return false;

    *out = (struct table){start + elf.e_phoff, elf.e_phnum, 0};
    if (elf.e_phoff == sizeof(elf))
        return check_table(out, &map);

    /*
     * patchelf, which Python's wheels go through, may move them anywhere. The private part of a
     * link map has their address, two words before their number.
     */
    for (size_t i = 0; i < LINK_MAP_MAX_WORDS; i++) {
        uintptr_t words[3];
        if (!gmd_copy(words, map_address + i * sizeof(words[0]), sizeof(words)))
            break;
        out->address = words[0];
        if ((uint16_t)words[2] == elf.e_phnum && check_table(out, &map))
            return true;
    }
    return false;
}

/* Other threads may change the list meanwhile. A link that was freed leads to no valid library. */
static bool search_list(struct found_object *out, uintptr_t address)
{
    uintptr_t nearest = 0;
    uintptr_t at = (uintptr_t)first_map;
    struct link_map map;

    out->start = 0;
    for (size_t i = 0; i < LIBRARIES_MAX && at && gmd_copy(&map, at, sizeof(map)); i++) {
        if (map.l_addr <= address && map.l_addr > out->start) {
            out->start = map.l_addr;
            nearest = at;
        }
        at = (uintptr_t)map.l_next;
    }

    struct table table;
    if (!nearest || !find_table(&table, out->start, nearest) || address >= table.end)
        return false;
    out->end = table.end;
    out->map = gmd_pointer(nearest);
    return true;
}

static bool find(struct found_object *out, uintptr_t address)
{
    if (find_object)
        return find_object(gmd_pointer(address), out) == 0 && out->map;

    for (int i = 0; i < N_TRIES; i++) {
        uint64_t epoch = gmd_epoch();
        uint64_t key = gmd_memo_mix(epoch, address / GMD_PAGE_BYTES);
        _Atomic uint64_t *known = &vacant[key % GMD_COUNT(vacant)];
        if (epoch && *known == key)
            return false;
        if (search_list(out, address))
            return true;
        if (gmd_epoch() == epoch) {
            *known = key;
            return false;
        }
    }
    return false;
}

bool gmd_loader_place(struct gmd_load_address *out, uintptr_t address)
{
    struct found_object found;
    if (!find(&found, address))
        return false;
    *out = (struct gmd_load_address){
        {found.start, found.end - found.start}, found.map->l_name, (uintptr_t)found.map->l_ld};
    return true;
}

bool gmd_loader_image(struct gmd_image *out, uintptr_t address)
{
    struct found_object found;
    struct table table;
    if (!find(&found, address) || !find_table(&table, found.start, (uintptr_t)found.map))
        return false;
    *out = (struct gmd_image){found.map->l_name, found.map->l_addr, gmd_pointer(table.address),
                              table.n_headers};
    return true;
}

/* The library may be going away, so its path is copied, and never from a page past its end. */
static bool has_file_name(const struct link_map *map, const char *file_name)
{
    char path[PATH_MAX];

    for (size_t n = 0; n < sizeof(path);) {
        uintptr_t at = (uintptr_t)map->l_name + n;
        size_t n_more = GMD_MIN(GMD_PAGE_BYTES - at % GMD_PAGE_BYTES, sizeof(path) - n);
        if (!gmd_copy(path + n, at, n_more))
            return false;
        if (memchr(path + n, 0, n_more))
            return strcmp(basename(path), file_name) == 0;
        n += n_more;
    }
    return false;
}

bool gmd_loader_find(struct gmd_image *out, const char *file_name)
{
    uintptr_t at = (uintptr_t)first_map;
    struct link_map map;

    for (size_t i = 0; i < LIBRARIES_MAX && at && gmd_copy(&map, at, sizeof(map)); i++) {
        if (has_file_name(&map, file_name))
            return gmd_loader_image(out, (uintptr_t)map.l_ld);
        at = (uintptr_t)map.l_next;
    }
    return false;
}
