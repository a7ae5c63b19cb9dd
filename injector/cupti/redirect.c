#include "injector/cupti/redirect.h"

#include <dlfcn.h>
#include <errno.h>
#include <link.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "common/common.h"

#if defined(__x86_64__)
#define IS_FUNCTION_SLOT(type)                                                                     \
    ((type) == R_X86_64_JUMP_SLOT || (type) == R_X86_64_GLOB_DAT || (type) == R_X86_64_64)
#elif defined(__aarch64__)
#define IS_FUNCTION_SLOT(type)                                                                     \
    ((type) == R_AARCH64_JUMP_SLOT || (type) == R_AARCH64_GLOB_DAT || (type) == R_AARCH64_ABS64)
#else
#error "This processor's relocations are not known"
#endif

struct work {
    const struct gmd_redirect *rows;
    size_t n_rows;
    gmd_bound_fn *on_bound;
    uintptr_t lowest, highest; /* Of the real functions. */
    uintptr_t *symbol_value;   /* For write_symbol. */
    uintptr_t target;
};

/* What the loader left the page at address with; -1 if it is not in this object. */
static int protection_at(const struct dl_phdr_info *object, uintptr_t address, uintptr_t page_mask)
{
    int protection = -1;
    bool is_sealed = false;

    for (const ElfW(Phdr) *p = object->dlpi_phdr; p < object->dlpi_phdr + object->dlpi_phnum; p++) {
        uintptr_t start = object->dlpi_addr + p->p_vaddr;
        uintptr_t end = start + p->p_memsz;
        if (p->p_type == PT_LOAD && address >= start && address < end)
            protection = (p->p_flags & PF_R ? PROT_READ : 0) |
                         (p->p_flags & PF_W ? PROT_WRITE : 0) | (p->p_flags & PF_X ? PROT_EXEC : 0);
        /* The loader seals whole pages, rounding both ends down. */
        if (p->p_type == PT_GNU_RELRO && address >= (start & page_mask) &&
            address < (end & page_mask))
            is_sealed = true;
    }
    return is_sealed && protection >= 0 ? PROT_READ : protection;
}

/* Returns 0, -ENOENT if the word is not in this object, or the error of mprotect. */
static int write_word(const struct dl_phdr_info *object, uintptr_t *word, uintptr_t value)
{
    uintptr_t page_bytes = (uintptr_t)sysconf(_SC_PAGESIZE);
    int protection = protection_at(object, (uintptr_t)word, ~(page_bytes - 1));
    if (protection < 0)
        return -ENOENT;

    void *page = (char *)word - (uintptr_t)word % page_bytes;
    bool is_read_only = !(protection & PROT_WRITE);
    if (is_read_only && mprotect(page, page_bytes, protection | PROT_WRITE) < 0)
        return -errno;
    __atomic_store_n(word, value, __ATOMIC_RELEASE);
    return is_read_only && mprotect(page, page_bytes, protection) < 0 ? -errno : 0;
}

static int write_symbol(struct dl_phdr_info *object, size_t size, void *context)
{
    const struct work *work = context;
    (void)size;

    int r = write_word(object, work->symbol_value, work->target - object->dlpi_addr);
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

static int redirect_slots(const struct dl_phdr_info *object, const struct work *work,
                          const ElfW(Rela) * relocations, size_t n_relocations)
{
    for (size_t i = 0; i < n_relocations; i++) {
        uintptr_t *slot = (uintptr_t *)(object->dlpi_addr + relocations[i].r_offset);
        if (!IS_FUNCTION_SLOT(ELF64_R_TYPE(relocations[i].r_info)) ||
            (uintptr_t)slot % sizeof(*slot) != 0)
            continue;

        uintptr_t bound = __atomic_load_n(slot, __ATOMIC_RELAXED);
        if (bound < work->lowest || bound > work->highest)
            continue;
        for (const struct gmd_redirect *row = work->rows; row < work->rows + work->n_rows; row++) {
            if (!row->real || bound != (uintptr_t)row->real)
                continue;
            work->on_bound(row, object->dlpi_name);
            int r = write_word(object, slot, (uintptr_t)row->ours);
            if (r < 0)
                return r;
        }
    }
    return 0;
}

static const ElfW(Dyn) * find_dynamic(const struct dl_phdr_info *object)
{
    for (const ElfW(Phdr) *p = object->dlpi_phdr; p < object->dlpi_phdr + object->dlpi_phnum; p++)
        if (p->p_type == PT_DYNAMIC)
            return (const ElfW(Dyn) *)(object->dlpi_addr + p->p_vaddr);
    return NULL;
}

/* glibc adds the load bias to these entries, unless they are in a read-only segment. */
static const void *table_at(const struct dl_phdr_info *object, uintptr_t address)
{
    return (const void *)(address < object->dlpi_addr ? address + object->dlpi_addr : address);
}

static int redirect_object(struct dl_phdr_info *object, size_t size, void *context)
{
    uintptr_t tags[DT_NUM] = {0};
    size_t n_relative = 0;
    (void)size;

    for (const ElfW(Dyn) *entry = find_dynamic(object); entry && entry->d_tag != DT_NULL; entry++) {
        if (entry->d_tag > 0 && entry->d_tag < DT_NUM)
            tags[entry->d_tag] = entry->d_un.d_val;
        if (entry->d_tag == DT_RELACOUNT)
            n_relative = entry->d_un.d_val;
    }

    int r = 0;
    if (tags[DT_JMPREL] && tags[DT_PLTREL] == DT_RELA)
        r = redirect_slots(object, context, table_at(object, tags[DT_JMPREL]),
                           tags[DT_PLTRELSZ] / sizeof(ElfW(Rela)));

    /* Relative entries come first, name no symbol, and are most of a big library's. */
    size_t n_entries = tags[DT_RELASZ] / sizeof(ElfW(Rela));
    if (r == 0 && tags[DT_RELA] && n_relative < n_entries)
        r = redirect_slots(object, context,
                           (const ElfW(Rela) *)table_at(object, tags[DT_RELA]) + n_relative,
                           n_entries - n_relative);
    return r;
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
    const ElfW(Dyn) *first = find_dynamic(object);
    const char *names = NULL;
    (void)size;

    for (const ElfW(Dyn) *entry = first; entry && entry->d_tag != DT_NULL; entry++)
        if (entry->d_tag == DT_STRTAB)
            names = table_at(object, entry->d_un.d_ptr);
    for (const ElfW(Dyn) *entry = first; names && entry->d_tag != DT_NULL; entry++)
        if (entry->d_tag == DT_NEEDED &&
            strncmp(names + entry->d_un.d_val, prefix, strlen(prefix)) == 0)
            return 1;
    return 0;
}

bool gmd_redirect_is_linked(const char *name_prefix)
{
    return dl_iterate_phdr(needs_library, (void *)name_prefix) != 0;
}
