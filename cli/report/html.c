#include "cli/report/report.h"

#include <string.h>

#include "cli/base/message.h"

void gmd_report_write(FILE *file, json_object *report)
{
    int flags = JSON_C_TO_STRING_PLAIN | JSON_C_TO_STRING_NOSLASHESCAPE;
    const char *text = gmd_must((char *)json_object_to_json_string_ext(report, flags));

    fputs(gmd_page_start, file);
    /* With no "<" in it, the data cannot end its element. In JSON these occur only in strings. */
    while (*text) {
        size_t length = strcspn(text, "<>&");
        fwrite(text, 1, length, file);
        text += length;
        if (*text)
            fprintf(file, "\\u%04x", (unsigned)*text++);
    }
    fputs(gmd_page_end, file);
}
