#include "cli/plot/text.h"

#include <stdlib.h>
#include <string.h>
#include <wchar.h>

#include "common/text.h"

#define BOLD_FACTOR 1.14

/* In ems, after DejaVu Sans, the widest of the usual sans-serif fonts. */
static double character_width(uint32_t character)
{
    if (character > '~')
        return wcwidth((wchar_t)character) == 2 ? 1.05 : 0.72;
    if (strchr(" .,:;'|!/\\()[]-fijlrtIJ", (int)character))
        return 0.37;
    if (strchr("mwMW@%", (int)character))
        return 0.98;
    if (strchr("<>=+~#&^", (int)character))
        return 0.84;
    return character >= 'A' && character <= 'Z' ? 0.73 : 0.63;
}

static double take_character(struct gmd_font font, const char **text)
{
    return character_width(gmd_text_next(text)) * font.size * (font.is_bold ? BOLD_FACTOR : 1);
}

double gmd_canvas_text_width(struct gmd_font font, const char *text)
{
    double width = 0;

    while (*text)
        width += take_character(font, &text);
    return width;
}

/* Both ends matter: a region's path starts with its phase and ends with its own name. */
void gmd_canvas_text_draw(struct gmd_canvas *canvas, struct gmd_point baseline,
                          struct gmd_font font, const char *text, double max_width)
{
    double width = gmd_canvas_text_width(font, text);
    if (width <= max_width) {
        canvas->text(canvas, baseline, font, text);
        return;
    }

    double room = max_width - gmd_canvas_text_width(font, "...");
    const char *head_end = text;
    double head_width = 0;
    while (*head_end && head_width < room / 2 - font.size)
        head_width += take_character(font, &head_end);
    const char *tail = head_end;
    while (*tail && width > room)
        width -= take_character(font, &tail);

    char *shortened = gmd_sprintf("%.*s...%s", (int)(head_end - text), text, tail);
    canvas->text(canvas, baseline, font, shortened);
    free(shortened);
}
