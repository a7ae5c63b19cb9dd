/* Where /metrics is served. */
#ifndef GMD_DAEMON_CORE_ADDRESS_H
#define GMD_DAEMON_CORE_ADDRESS_H

#include <netinet/in.h>
#include <stdbool.h>
#include <stdint.h>

#include "common/error.h"

/* Zero means off. */
struct gmd_address {
    union {
        struct sockaddr any;
        struct sockaddr_in v4;
        struct sockaddr_in6 v6;
    };
    bool is_everywhere; /* No host was given: IPv6 and IPv4, or IPv4 on a node without IPv6. */
};

struct gmd_address_text {
    char text[INET6_ADDRSTRLEN + sizeof("[]:65535")];
};

/*
 * Takes HOST:PORT, [HOST]:PORT, :PORT, or "off". The host is a number or "localhost": no name is
 * looked up. Returns 0, or -EINVAL with the cause in error, after the name of the setting.
 */
__attribute__((warn_unused_result)) int gmd_address_parse(struct gmd_address *out,
                                                          const char *setting, const char *text,
                                                          struct gmd_error *error);

/* In a form that gmd_address_parse reads back. */
struct gmd_address_text gmd_address_format(const struct gmd_address *address);

/* Returns a listening socket, or a negative errno. Port 0 becomes the one that the kernel chose. */
__attribute__((warn_unused_result)) int gmd_address_listen(struct gmd_address *address,
                                                           struct gmd_error *error);

static inline bool gmd_address_is_off(const struct gmd_address *address)
{
    return address->any.sa_family == AF_UNSPEC;
}

#endif
