#include "daemon/core/address.h"

#include <arpa/inet.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

#define HOST_BYTES (INET6_ADDRSTRLEN + sizeof("[]"))

static bool parse_port(in_port_t *out, const char *text)
{
    unsigned long port = strtoul(text, NULL, 10);
    *out = htons((uint16_t)port);
    return *text && !text[strspn(text, "0123456789")] && port <= UINT16_MAX;
}

static bool parse_host(struct gmd_address *out, char *host, in_port_t port)
{
    size_t length = strlen(host);

    if (length == 0 || (host[0] == '[' && host[length - 1] == ']')) {
        out->v6 = (struct sockaddr_in6){.sin6_family = AF_INET6, .sin6_port = port};
        out->is_everywhere = length == 0;
        if (out->is_everywhere)
            return true;
        host[length - 1] = '\0';
        return inet_pton(AF_INET6, host + 1, &out->v6.sin6_addr) == 1;
    }
    out->v4 = (struct sockaddr_in){.sin_family = AF_INET, .sin_port = port};
    return inet_pton(AF_INET, strcasecmp(host, "localhost") == 0 ? "127.0.0.1" : host,
                     &out->v4.sin_addr) == 1;
}

int gmd_address_parse(struct gmd_address *out, const char *setting, const char *text,
                      struct gmd_error *error)
{
    struct gmd_address address = {0};

    if (*text && strcasecmp(text, "off") != 0) {
        const char *colon = strrchr(text, ':');
        in_port_t port;
        if (!colon || !parse_port(&port, colon + 1))
            return GMD_FAIL(error, -EINVAL,
                            "%s: \"%.200s\" does not end in a port up to 65535, as in "
                            "127.0.0.1:9477, or :9477 for every address",
                            setting, text);

        char host[HOST_BYTES];
        int length = snprintf(host, sizeof(host), "%.*s", (int)(colon - text), text);
        if ((size_t)length >= sizeof(host) || !parse_host(&address, host, port))
            return GMD_FAIL(error, -EINVAL,
                            "%s: \"%.200s\" does not start with an IP address, as in "
                            "127.0.0.1:9477 or [::1]:9477; names are not looked up",
                            setting, text);
    }
    *out = address;
    return 0;
}

struct gmd_address_text gmd_address_format(const struct gmd_address *address)
{
    struct gmd_address_text out = {"off"};
    char host[INET6_ADDRSTRLEN] = "";

    if (address->any.sa_family == AF_INET) {
        inet_ntop(AF_INET, &address->v4.sin_addr, host, sizeof(host));
        snprintf(out.text, sizeof(out.text), "%s:%u", host, ntohs(address->v4.sin_port));
    } else if (address->is_everywhere) {
        snprintf(out.text, sizeof(out.text), ":%u", ntohs(address->v6.sin6_port));
    } else if (address->any.sa_family == AF_INET6) {
        inet_ntop(AF_INET6, &address->v6.sin6_addr, host, sizeof(host));
        snprintf(out.text, sizeof(out.text), "[%s]:%u", host, ntohs(address->v6.sin6_port));
    }
    return out;
}

static int open_socket(struct gmd_address *address)
{
    bool is_v6 = address->any.sa_family == AF_INET6;
    socklen_t size = is_v6 ? sizeof(address->v6) : sizeof(address->v4);
    int fd = socket(address->any.sa_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (fd < 0)
        return -errno;

    /* Or a restart would have to wait for the last scrape's connection to time out. */
    setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int));
    if (is_v6)
        setsockopt(fd, IPPROTO_IPV6, IPV6_V6ONLY, &(int){0}, sizeof(int));
    if (bind(fd, &address->any, size) == 0 && listen(fd, SOMAXCONN) == 0 &&
        getsockname(fd, &address->any, &size) == 0)
        return fd;

    int r = -errno;
    close(fd);
    return r;
}

static const char *cure_for(int r)
{
    switch (r) {
    case -EAFNOSUPPORT:
        return "; gpumemd.service has no network until share/gpumemd/metrics.conf is copied to "
               "/etc/systemd/system/gpumemd.service.d/";
    case -EADDRINUSE:
        return "; choose another port";
    case -EADDRNOTAVAIL:
        return "; this node does not have that address";
    case -EACCES:
        return "; choose a port above 1023";
    default:
        return "";
    }
}

int gmd_address_listen(struct gmd_address *address, struct gmd_error *error)
{
    struct gmd_address_text asked = gmd_address_format(address);

    int r = open_socket(address);
    if (r == -EAFNOSUPPORT && address->is_everywhere) {
        in_port_t port = address->v6.sin6_port;
        *address = (struct gmd_address){.v4 = {.sin_family = AF_INET, .sin_port = port}};
        r = open_socket(address);
    }
    if (r < 0)
        return GMD_FAIL(error, r, "cannot serve metrics on %s: %s%s", asked.text, strerror(-r),
                        cure_for(r));
    return r;
}
