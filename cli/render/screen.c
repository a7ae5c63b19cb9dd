#include "cli/render/screen.h"

#include <langinfo.h>
#include <locale.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "cli/render/fit.h"
#include "common/common.h"

#define DEFAULT_WIDTH 80U
#define MIN_WIDTH 20U
#define PARAGRAPH_MAX_WIDTH 100U

static bool locale_is_utf8;

void gmd_screen_setup(void)
{
    locale_is_utf8 = setlocale(LC_CTYPE, "") && strcmp(nl_langinfo(CODESET), "UTF-8") == 0;
    /* A job's text is UTF-8 in any locale, and wcwidth measures that only in one that is too. */
    if (!locale_is_utf8)
        setlocale(LC_CTYPE, "C.UTF-8");
}

static size_t terminal_width(int fd)
{
    struct winsize size;
    if (ioctl(fd, TIOCGWINSZ, &size) == 0 && size.ws_col > 0)
        return size.ws_col;

    const char *columns = getenv("COLUMNS");
    long width = columns ? strtol(columns, NULL, 10) : 0;
    return width > 0 ? (size_t)width : DEFAULT_WIDTH;
}

void gmd_screen_init(struct gmd_screen *screen, FILE *file)
{
    *screen = (struct gmd_screen){.file = file, .width = SIZE_MAX, .has_unicode = locale_is_utf8};
    if (!isatty(fileno(file)))
        return;

    const char *no_colour = getenv("NO_COLOR");
    const char *terminal = getenv("TERM");
    size_t width = terminal_width(fileno(file));
    screen->width = GMD_MAX(width, MIN_WIDTH);
    screen->has_colour = !(no_colour && *no_colour) && !(terminal && strcmp(terminal, "dumb") == 0);
}

void gmd_screen_deinit(struct gmd_screen *screen)
{
    gmd_screen_print_notes(screen);
}

void gmd_screen_put(struct gmd_screen *screen, enum gmd_style style, const char *text)
{
    static const char *const codes[] = {
        [GMD_BOLD] = "1",  [GMD_DIM] = "2",      [GMD_ACCENT] = "36",
        [GMD_GOOD] = "32", [GMD_WARNING] = "33", [GMD_BAD] = "1;31",
    };
    char *printable = gmd_printable(text);
    if (screen->has_colour && style != GMD_PLAIN && *text)
        fprintf(screen->file, "\033[%sm%s\033[0m", codes[style], printable);
    else
        fputs(printable, screen->file);
    free(printable);
}

void gmd_screen_pad(struct gmd_screen *screen, size_t width)
{
    while (width-- > 0)
        fputc(' ', screen->file);
}

void gmd_screen_newline(struct gmd_screen *screen)
{
    fputc('\n', screen->file);
}

/* The line so far must be `indent` wide. Later lines are indented as far. */
static void wrap(struct gmd_screen *screen, enum gmd_style style, size_t indent, const char *text)
{
    size_t width = SIZE_MAX;
    if (screen->width != SIZE_MAX)
        width = GMD_MIN(screen->width, PARAGRAPH_MAX_WIDTH) - GMD_MIN(indent, MIN_WIDTH - 2);

    char *printable = gmd_printable(text);
    for (char *line = printable;;) {
        size_t length = gmd_fit_prefix(line, width);
        const char *blank = line[length] ? memrchr(line, ' ', length + 1) : NULL;
        if (blank && blank > line)
            length = (size_t)(blank - line);

        char next = line[length];
        line[length] = '\0';
        gmd_screen_put(screen, style, line);
        gmd_screen_newline(screen);
        line[length] = next;

        line += length + strspn(line + length, " ");
        if (!*line)
            break;
        gmd_screen_pad(screen, indent);
    }
    free(printable);
}

void gmd_screen_say(struct gmd_screen *screen, enum gmd_style style, size_t indent,
                    const char *format, ...)
{
    char *text;
    GMD_FORMAT_ARGUMENTS(text, format);
    gmd_screen_pad(screen, indent);
    wrap(screen, style, indent, text);
    free(text);
}

size_t gmd_screen_note(struct gmd_screen *screen, const char *format, ...)
{
    char *text;
    GMD_FORMAT_ARGUMENTS(text, format);
    for (size_t i = 0; i < screen->notes.n_items; i++) {
        if (strcmp(screen->notes.items[i], text) == 0) {
            free(text);
            return i + 1;
        }
    }
    gmd_words_add(&screen->notes, text);
    return screen->notes.n_items;
}

void gmd_screen_print_notes(struct gmd_screen *screen)
{
    if (screen->notes.n_items > 0)
        gmd_screen_newline(screen);
    for (size_t i = 0; i < screen->notes.n_items; i++) {
        int indent = fprintf(screen->file, "[%zu] ", i + 1);
        wrap(screen, GMD_PLAIN, (size_t)GMD_MAX(indent, 0), screen->notes.items[i]);
        free(screen->notes.items[i]);
    }
    free(screen->notes.items);
    screen->notes = (struct gmd_words){0};
}
