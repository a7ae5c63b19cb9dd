#include "cli/top/terminfo.h"

#include <curses.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <term.h>
#include <unistd.h>

#include "common/array.h"

#define BUILT_IN_NAME "gpumemctl"
#define LEGACY_MAGIC 0432
#define ABSENT 0xffffU

/* What every terminal emulator in use understands. */
static const char *const capabilities[][2] = {
    {"cr", "\r"},
    {"clear", "\033[H\033[2J"},
    {"cup", "\033[%i%p1%d;%p2%dH"},
    {"el", "\033[K"},
    {"ed", "\033[J"},
    {"smcup", "\033[?1049h"},
    {"rmcup", "\033[?1049l"},
    {"civis", "\033[?25l"},
    {"cnorm", "\033[?25h"},
    {"bold", "\033[1m"},
    {"dim", "\033[2m"},
    {"rev", "\033[7m"},
    {"sgr0", "\033[m"},
    {"setaf", "\033[3%p1%dm"},
    {"setab", "\033[4%p1%dm"},
    {"op", "\033[39;49m"},
    {"kcuu1", "\033[A"},
    {"kcud1", "\033[B"},
    {"kcuf1", "\033[C"},
    {"kcub1", "\033[D"},
    {"kpp", "\033[5~"},
    {"knp", "\033[6~"},
    {"khome", "\033[H"},
    {"kend", "\033[F"},
    {"kcbt", "\033[Z"},
};

static void put_short(FILE *hex, size_t value)
{
    fprintf(hex, "%02zx%02zx", value & 0xff, value >> 8 & 0xff);
}

static void put_text(FILE *hex, const char *text)
{
    do
        fprintf(hex, "%02x", (unsigned char)*text);
    while (*text++);
}

static size_t count_names(NCURSES_CONST char *const *names)
{
    size_t n_names = 0;
    while (names[n_names])
        n_names++;
    return n_names;
}

/* Of the named capability in the table of strings; for one that is absent, the table's size. */
static size_t offset_of(const char *name)
{
    size_t offset = 0;
    for (size_t i = 0; i < GMD_COUNT(capabilities) && strcmp(capabilities[i][0], name) != 0; i++)
        offset += strlen(capabilities[i][1]) + 1;
    return offset;
}

/* The compiled form of term(5). */
static void put_entry(FILE *hex)
{
    size_t n_flags = count_names(boolnames);
    size_t table_bytes = offset_of("");
    const size_t header[] = {
        LEGACY_MAGIC,          sizeof(BUILT_IN_NAME), n_flags,
        count_names(numnames), count_names(strnames), table_bytes,
    };

    for (size_t i = 0; i < GMD_COUNT(header); i++)
        put_short(hex, header[i]);
    put_text(hex, BUILT_IN_NAME);
    for (size_t i = 0; i < n_flags; i++)
        fputs(strcmp(boolnames[i], "am") == 0 || strcmp(boolnames[i], "xenl") == 0 ? "01" : "00",
              hex);
    if ((sizeof(BUILT_IN_NAME) + n_flags) % 2)
        fputs("00", hex);
    for (size_t i = 0; numnames[i]; i++) {
        size_t value = strcmp(numnames[i], "colors") == 0 ? 8 : ABSENT;
        put_short(hex, strcmp(numnames[i], "pairs") == 0 ? 64 : value);
    }
    for (size_t i = 0; strnames[i]; i++)
        put_short(hex, offset_of(strnames[i]) < table_bytes ? offset_of(strnames[i]) : ABSENT);
    for (size_t i = 0; i < GMD_COUNT(capabilities); i++)
        put_text(hex, capabilities[i][1]);
}

/* ncurses takes a whole entry from $TERMINFO, so no file is needed. */
static void offer_built_in(void)
{
    char *text = NULL;
    size_t size_bytes;
    FILE *hex = gmd_must(open_memstream(&text, &size_bytes));

    fputs("hex:", hex);
    put_entry(hex);
    fclose(hex);
    setenv("TERMINFO", gmd_must(text), 1);
    free(text);
}

/* Returns 0, -ENOENT if it is not described, or -ENOTTY if it cannot move its cursor. */
static int examine(const char *name)
{
    int status;
    if (setupterm(name, STDOUT_FILENO, &status) != OK)
        return status == 1 ? -ENOTTY : -ENOENT;
    int r = tigetstr("cup") ? 0 : -ENOTTY;
    del_curterm(cur_term);
    return r;
}

const char *gmd_terminfo_choose(struct gmd_error *error)
{
    const char *name = getenv("TERM");
    int r = -ENOENT;

    if (name && *name)
        r = strcmp(name, "dumb") == 0 ? -ENOTTY : examine(name);
    if (r == 0)
        return name;
    if (r == -ENOENT) {
        offer_built_in();
        if (examine(BUILT_IN_NAME) == 0)
            return BUILT_IN_NAME;
    }
    gmd_error_set(error,
                  "top cannot draw on a terminal of type '%s'; set TERM, or use 'top --once'",
                  name ? name : "");
    return NULL;
}
