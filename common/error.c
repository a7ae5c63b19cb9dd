#include "common/error.h"

#include <stdarg.h>
#include <stdio.h>

#include "common/text.h"

void gmd_error_set(struct gmd_error *error, const char *format, ...)
{
    char raw[sizeof(error->message)];
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(raw, sizeof(raw), format, arguments);
    va_end(arguments);
    gmd_text_printable(error->message, sizeof(error->message), raw);
}
