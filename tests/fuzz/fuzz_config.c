/* A configuration file. Whatever is refused has a message with a line number. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "daemon/core/config.h"
#include "fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size_bytes)
{
    struct gmd_config config = gmd_config_defaults();
    struct gmd_error error;
    FILE *file = fmemopen((void *)data, size_bytes, "r");
    if (!file)
        return 0;

    int r = gmd_config_read(&config, file, "f", &error);
    fclose(file);
    if (r < 0 ? strncmp(error.message, "f:", 2) != 0 : config.nvml_interval_ns == 0)
        abort();
    return 0;
}
