#include "cli/top/text_page.h"

#include <stdlib.h>
#include <string.h>

#include "cli/render/fit.h"
#include "common/common.h"

#define MIN_LAYOUT_WIDTH 20U /* What the renderers can lay out; the rest is cut. */
#define ESCAPE '\033'

void gmd_text_page_init(struct gmd_text_page *page, size_t width, bool has_unicode)
{
    *page = (struct gmd_text_page){.width = width};
    page->screen = (struct gmd_screen){
        .file = gmd_must(open_memstream(&page->text, &page->size_bytes)),
        .width = GMD_MAX(width, MIN_LAYOUT_WIDTH),
        .has_colour = true,
        .is_live = true,
        .has_unicode = has_unicode,
    };
}

void gmd_text_page_deinit(struct gmd_text_page *page)
{
    gmd_screen_deinit(&page->screen);
    fclose(page->screen.file);
    free(page->text);
}

static const char *text_of(struct gmd_text_page *page)
{
    return gmd_must(fflush(page->screen.file) == 0 ? page->text : NULL);
}

static const char *skip_lines(const char *text, size_t n_lines)
{
    for (; n_lines > 0 && *text; n_lines--) {
        text = strchrnul(text, '\n');
        text += *text != '\0';
    }
    return text;
}

size_t gmd_text_page_n_lines(struct gmd_text_page *page)
{
    size_t n_lines = 0;
    for (const char *text = text_of(page); *text; text = skip_lines(text, 1))
        n_lines++;
    return n_lines;
}

void gmd_text_page_copy(struct gmd_text_page *page, struct gmd_text_page *from, size_t first,
                        size_t n_lines)
{
    const char *start = skip_lines(text_of(from), first);
    fwrite(start, 1, (size_t)(skip_lines(start, n_lines) - start), page->screen.file);
}

/* Only gmd_screen_put writes these sequences: an escape in a job's text is spelled out. */
static char *read_style(struct gmd_text_run *run, char *sequence)
{
    char *end = sequence + 1;
    do {
        long code = strtol(end + 1, &end, 10);
        run->is_bold = code == 1 || (code != 0 && run->is_bold);
        run->is_dim = code == 2 || (code != 0 && run->is_dim);
        if (code == 0 || (code >= 30 && code <= 37))
            run->colour = code ? (int)code - 30 : -1;
    } while (*end == ';');
    return end + (*end != '\0');
}

static void visit_line(char *text, struct gmd_text_run run, size_t room, gmd_text_run_fn *visit,
                       void *context)
{
    for (;;) {
        char *end = strchrnul(text, ESCAPE);
        bool is_last = *end == '\0';
        *end = '\0';
        run.text = text;
        run.length = gmd_fit_prefix(text, room);
        visit(context, &run);
        if (is_last || text[run.length])
            return;
        room -= gmd_fit_width(text);
        text = read_style(&run, end);
    }
}

void gmd_text_page_visit(struct gmd_text_page *page, gmd_text_run_fn *visit, void *context)
{
    struct gmd_text_run run = {.colour = -1};
    for (const char *text = text_of(page); *text; text = skip_lines(text, 1), run.line++) {
        char *line = gmd_must(strndup(text, strcspn(text, "\n")));
        visit_line(line, run, page->width, visit, context);
        free(line);
    }
}

struct printer {
    FILE *file;
    size_t line;
    size_t n_blanks; /* Held back, so that no line ends with any. */
};

static void print_span(void *context, const struct gmd_text_run *run)
{
    struct printer *printer = context;
    if (run->line > printer->line) {
        fputc('\n', printer->file);
        printer->line = run->line;
        printer->n_blanks = 0;
    }
    size_t length = run->length;
    while (length > 0 && run->text[length - 1] == ' ')
        length--;
    if (length > 0) {
        fprintf(printer->file, "%*s%.*s", (int)printer->n_blanks, "", (int)length, run->text);
        printer->n_blanks = 0;
    }
    printer->n_blanks += run->length - length;
}

void gmd_text_page_print(struct gmd_text_page *page, FILE *file)
{
    gmd_text_page_visit(page, print_span, &(struct printer){.file = file});
    fputc('\n', file);
}
