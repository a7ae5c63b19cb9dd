#include "cli/base/command.h"

#include <stdarg.h>
#include <stdlib.h>

int gmd_usage_error(const struct gmd_command *command, const char *format, ...)
{
    char *text;
    GMD_FORMAT_ARGUMENTS(text, format);
    gmd_say("%s", text);
    fprintf(stderr, "Try 'gpumemctl %s%s--help'.\n", command ? command->name : "",
            command ? " " : "");
    free(text);
    return GMD_EXIT_USAGE;
}
