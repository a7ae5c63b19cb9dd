#include "daemon/symbols/reader/reader.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "common/common.h"
#include "common/text.h"
#include "proto/proto.h"

/* NOLINTNEXTLINE(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): from the C++ ABI. */
char *__cxa_demangle(const char *mangled, char *buffer, size_t *buffer_bytes, int *status);

/* What compilers and linkers add to a function's name, for a part, a copy or a version of it. */
static const char *const suffixes[] = {".cold",     ".part.", ".isra.",      ".constprop.",
                                       ".lto_priv", ".llvm.", ".localalias", "@"};

void gmd_binary_init(struct gmd_binary *binary, int fd, const struct gmd_build_id *build_id)
{
    *binary = (struct gmd_binary){.file = gmd_elf_file_adopt(fd, build_id)};
    if (!binary->file.elf)
        return;

    if (!gmd_debug_info_init(&binary->debug_info, binary->file.elf)) {
        binary->debug_file = gmd_elf_file_open_debug(build_id);
        gmd_debug_info_init(&binary->debug_info, binary->debug_file.elf);
    }
    if (!gmd_symbol_table_init(&binary->symbols, binary->file.elf, SHT_SYMTAB) &&
        !gmd_symbol_table_init(&binary->symbols, binary->debug_file.elf, SHT_SYMTAB))
        gmd_symbol_table_init(&binary->symbols, binary->file.elf, SHT_DYNSYM);
}

void gmd_binary_deinit(struct gmd_binary *binary)
{
    gmd_symbol_table_deinit(&binary->symbols);
    gmd_debug_info_deinit(&binary->debug_info);
    gmd_elf_file_close(&binary->debug_file);
    gmd_elf_file_close(&binary->file);
}

static bool is_mangled(const char *name)
{
    return name && strncmp(name, "_Z", 2) == 0;
}

static void write_function(struct gmd_source_frame *frame, const char *raw)
{
    char name[GMD_TEXT_MAX_BYTES];
    gmd_text_copy(name, sizeof(name), raw ? raw : "");
    for (size_t i = 0; i < GMD_COUNT(suffixes); i++) {
        char *suffix = strstr(name, suffixes[i]);
        if (suffix && suffix != name)
            *suffix = '\0';
    }

    char *demangled = is_mangled(name) ? __cxa_demangle(name, NULL, NULL, NULL) : NULL;
    gmd_text_copy(frame->function, sizeof(frame->function), demangled ? demangled : name);
    free(demangled);
}

static void write_file(struct gmd_source_frame *frame, const struct gmd_source_place *place)
{
    char path[PATH_MAX];
    const char *file = place->file ? place->file : "";
    bool needs_folder = file[0] && file[0] != '/' && place->folder && place->folder[0] == '/';

    (void)snprintf(path, sizeof(path), "%s%s%s", needs_folder ? place->folder : "",
                   needs_folder ? "/" : "", file);
    gmd_text_copy(frame->file, sizeof(frame->file), path);
    frame->line = file[0] ? place->line : 0;
}

size_t gmd_binary_find(struct gmd_binary *binary, uint64_t return_address,
                       struct gmd_source_frame out[static GMD_SYMBOLS_MAX_DEPTH])
{
    /* What follows a call may belong to the next line, or to another function. */
    uint64_t address = return_address - 1;
    struct gmd_source_place places[GMD_SYMBOLS_MAX_DEPTH] = {0};
    size_t n_places = gmd_debug_info_find(&binary->debug_info, address, places);
    n_places = GMD_MAX(n_places, 1);

    /* DWARF gives a C++ function that is local to its file no scope and no parameters. */
    struct gmd_source_place *outermost = &places[n_places - 1];
    const char *symbol = gmd_symbol_table_find(&binary->symbols, address);
    if (!outermost->function || (is_mangled(symbol) && !is_mangled(outermost->function)))
        outermost->function = symbol;
    if (n_places == 1 && !outermost->function && !outermost->file)
        return 0;

    for (size_t i = 0; i < n_places; i++) {
        write_function(&out[i], places[i].function);
        write_file(&out[i], &places[i]);
    }
    return n_places;
}
