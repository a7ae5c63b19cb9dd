/* Settings from memory. Include cmocka first. */
#ifndef GMD_TESTS_DAEMON_CONFIG_TEXT_H
#define GMD_TESTS_DAEMON_CONFIG_TEXT_H

#include "daemon/core/config.h"

static inline int read_config_text(struct gmd_config *config, const char *text, size_t size_bytes,
                                   struct gmd_error *error)
{
    FILE *file = fmemopen((char *)text, size_bytes, "r");
    assert_non_null(file);
    int r = gmd_config_read(config, file, "f", error);
    fclose(file);
    return r;
}

#endif
