#include "daemon/core/log.h"

#include <poll.h>
#include <stdarg.h>
#include <stdio.h>
#include <unistd.h>

#include "common/text.h"

void gmd_log(const char *format, ...)
{
    char raw[1024];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(raw, sizeof(raw), format, arguments);
    va_end(arguments);

    char printable[2048];
    gmd_text_printable(printable, sizeof(printable), raw);

    /* Jobs wait for the loop, so the loop must not wait for a full pipe. */
    struct pollfd output = {.fd = STDERR_FILENO, .events = POLLOUT};
    if (poll(&output, 1, 0) > 0)
        dprintf(STDERR_FILENO, "gpumemd: %s\n", printable);
}
