#include "daemon/symbols/reader/debug_info.h"

#include <dwarf.h>
#include <elfutils/libdwelf.h>
#include <string.h>

#include "common/common.h"

#define MAX_NESTING 256U

static void add_ranges(struct gmd_ranges *ranges, Dwarf_Die *die)
{
    Dwarf_Addr base;
    Dwarf_Addr start;
    Dwarf_Addr end;

    for (ptrdiff_t next = 0; (next = dwarf_ranges(die, next, &base, &start, &end)) > 0;)
        gmd_ranges_add(ranges, start, end, dwarf_dieoffset(die));
}

/* Left alone, libdw would open whatever path the file names. So it gets ours, or is not used. */
static bool attach_shared(struct gmd_debug_info *info)
{
    const char *path;
    const void *bytes;
    struct gmd_build_id build_id;
    ssize_t size_bytes = dwelf_dwarf_gnu_debugaltlink(info->dwarf, &path, &bytes);
    if (size_bytes == 0)
        return true;
    if (!gmd_build_id_init(&build_id, bytes, size_bytes))
        return false;

    info->shared_file = gmd_elf_file_open_debug(&build_id);
    if (!info->shared_file.elf)
        info->shared_file = gmd_elf_file_open_public(path, &build_id);
    if (info->shared_file.elf)
        info->shared = dwarf_begin_elf(info->shared_file.elf, DWARF_C_READ, NULL);
    if (!info->shared || dwelf_dwarf_gnu_debugaltlink(info->shared, &path, &bytes) != 0)
        return false;
    dwarf_setalt(info->dwarf, info->shared);
    return true;
}

/* Not from .debug_aranges, which clang omits, nor with dwarf_get_units, which opens .dwo files. */
static void index_units(struct gmd_debug_info *info)
{
    Dwarf_Off next;
    size_t header_bytes;

    for (Dwarf_Off at = 0;
         dwarf_nextcu(info->dwarf, at, &next, &header_bytes, NULL, NULL, NULL) == 0; at = next) {
        Dwarf_Die unit;
        if (dwarf_offdie(info->dwarf, at + header_bytes, &unit))
            add_ranges(&info->units, &unit);
    }
    gmd_ranges_sort(&info->units);
}

bool gmd_debug_info_init(struct gmd_debug_info *info, Elf *elf)
{
    *info = (struct gmd_debug_info){.functions = GMD_MAP_INIT(struct gmd_ranges)};
    info->dwarf = elf ? dwarf_begin_elf(elf, DWARF_C_READ, NULL) : NULL;
    if (info->dwarf && attach_shared(info))
        index_units(info);
    if (info->units.n_items == 0)
        gmd_debug_info_deinit(info);
    return info->dwarf != NULL;
}

void gmd_debug_info_deinit(struct gmd_debug_info *info)
{
    size_t cursor = 0;

    for (struct gmd_ranges *ranges; (ranges = gmd_map_next(&info->functions, &cursor));)
        gmd_ranges_deinit(ranges);
    gmd_map_deinit(&info->functions);
    gmd_ranges_deinit(&info->units);
    dwarf_end(info->dwarf);
    dwarf_end(info->shared);
    gmd_elf_file_close(&info->shared_file);
    *info = (struct gmd_debug_info){0};
}

/* Moves a depth-first walk on from path[depth - 1]. Returns the new depth, which is 0 at the end.
 */
static size_t advance(Dwarf_Die path[static MAX_NESTING], size_t depth, bool descend)
{
    if (descend && depth < MAX_NESTING && dwarf_child(&path[depth - 1], &path[depth]) == 0)
        return depth + 1;
    while (depth > 0 && dwarf_siblingof(&path[depth - 1], &path[depth - 1]) != 0)
        depth--;
    return depth;
}

/* Visits every entry: a lambda's code is described inside a class inside another function. */
static void index_functions(struct gmd_ranges *functions, Dwarf_Die *unit)
{
    Dwarf_Die path[MAX_NESTING];
    size_t depth = dwarf_child(unit, &path[0]) == 0;

    while (depth > 0) {
        Dwarf_Die *die = &path[depth - 1];
        if (dwarf_tag(die) == DW_TAG_subprogram)
            add_ranges(functions, die);
        depth = advance(path, depth, true);
    }
    gmd_ranges_sort(functions);
}

static bool find_function(struct gmd_debug_info *info, Dwarf_Die *unit, uint64_t address,
                          Dwarf_Die *out)
{
    struct gmd_ranges *functions = gmd_map_find(&info->functions, dwarf_dieoffset(unit));
    if (!functions && (functions = gmd_map_put(&info->functions, dwarf_dieoffset(unit))))
        index_functions(functions, unit);

    const struct gmd_range *range = functions ? gmd_ranges_find(functions, address) : NULL;
    return range && dwarf_offdie(info->dwarf, range->value, out);
}

/* Blocks may overlap, and one with no addresses of its own may still hold calls. */
static bool may_hold(Dwarf_Die *block, uint64_t address)
{
    return dwarf_haspc(block, address) == 1 ||
           !(dwarf_hasattr(block, DW_AT_low_pc) || dwarf_hasattr(block, DW_AT_ranges));
}

/* Moves *scope to the call that is inlined into it at the address. */
static bool enter_inlined(Dwarf_Die *scope, uint64_t address)
{
    Dwarf_Die path[MAX_NESTING];
    size_t depth = dwarf_child(scope, &path[0]) == 0;

    while (depth > 0) {
        Dwarf_Die *die = &path[depth - 1];
        int tag = dwarf_tag(die);
        if (tag == DW_TAG_inlined_subroutine && dwarf_haspc(die, address) == 1) {
            *scope = *die;
            return true;
        }
        depth = advance(path, depth, tag == DW_TAG_lexical_block && may_hold(die, address));
    }
    return false;
}

static const char *name_of(Dwarf_Die *die)
{
    static const unsigned names[] = {DW_AT_linkage_name, DW_AT_MIPS_linkage_name, DW_AT_name};
    Dwarf_Attribute attribute;

    for (size_t i = 0; i < GMD_COUNT(names); i++)
        if (dwarf_attr_integrate(die, names[i], &attribute))
            return dwarf_formstring(&attribute);
    return NULL;
}

static void locate_call(struct gmd_source_place *place, Dwarf_Die *unit, Dwarf_Die *inlined)
{
    Dwarf_Attribute attribute;
    Dwarf_Word number;
    Dwarf_Files *files;

    if (dwarf_formudata(dwarf_attr(inlined, DW_AT_call_file, &attribute), &number) == 0 &&
        dwarf_getsrcfiles(unit, &files, NULL) == 0)
        place->file = dwarf_filesrc(files, number, NULL, NULL);
    if (dwarf_formudata(dwarf_attr(inlined, DW_AT_call_line, &attribute), &number) == 0)
        place->line = (uint32_t)number;
}

static void locate_address(struct gmd_source_place *place, Dwarf_Die *unit, uint64_t address)
{
    Dwarf_Line *line = dwarf_getsrc_die(unit, address);
    int number;

    if (line && dwarf_lineno(line, &number) == 0) {
        place->file = dwarf_linesrc(line, NULL, NULL);
        place->line = (uint32_t)number;
    }
}

size_t gmd_debug_info_find(struct gmd_debug_info *info, uint64_t address,
                           struct gmd_source_place out[static GMD_SYMBOLS_MAX_DEPTH])
{
    const struct gmd_range *range = gmd_ranges_find(&info->units, address);
    Dwarf_Die unit;
    if (!range || !dwarf_offdie(info->dwarf, range->value, &unit))
        return 0;

    Dwarf_Attribute attribute;
    const char *folder = dwarf_formstring(dwarf_attr(&unit, DW_AT_comp_dir, &attribute));
    Dwarf_Die scope;
    bool has_function = find_function(info, &unit, address, &scope);

    /* From the outside in. Where there are too many, those next to the innermost are left out. */
    struct gmd_source_place inner = {.function = has_function ? name_of(&scope) : NULL,
                                     .folder = folder};
    size_t first = GMD_SYMBOLS_MAX_DEPTH;
    while (has_function && enter_inlined(&scope, address)) {
        locate_call(&inner, &unit, &scope);
        if (first > 1)
            out[--first] = inner;
        inner = (struct gmd_source_place){.function = name_of(&scope), .folder = folder};
    }
    locate_address(&inner, &unit, address);
    out[--first] = inner;

    size_t n_places = GMD_SYMBOLS_MAX_DEPTH - first;
    memmove(out, out + first, n_places * sizeof(*out));
    return n_places;
}
