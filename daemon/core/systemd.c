#include "daemon/core/systemd.h"

#include <errno.h>
#include <fcntl.h>
#include <stddef.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#define FIRST_PASSED_FD 3

static uint64_t number_in(const char *variable)
{
    const char *text = getenv(variable);
    return text ? strtoull(text, NULL, 10) : 0;
}

void gmd_systemd_notify(const char *state)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    const char *path = getenv("NOTIFY_SOCKET");
    size_t length = path ? strlen(path) : 0;
    if (length == 0 || length >= sizeof(address.sun_path))
        return;
    memcpy(address.sun_path, path, length + 1);
    if (path[0] == '@')
        address.sun_path[0] = '\0';

    /* Kept open, so that the watchdog is fed even when descriptors have run out. */
    static int fd = -1;
    if (fd < 0)
        fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (fd >= 0)
        sendto(fd, state, strlen(state), MSG_NOSIGNAL, (struct sockaddr *)&address,
               (socklen_t)(offsetof(struct sockaddr_un, sun_path) + length));
}

uint64_t gmd_systemd_watchdog_ns(void)
{
    uint64_t pid = number_in("WATCHDOG_PID");
    return pid == 0 || pid == (uint64_t)getpid() ? number_in("WATCHDOG_USEC") * 1000 : 0;
}

static int option_of(int fd, int option)
{
    int value;
    socklen_t size = sizeof(value);
    return getsockopt(fd, SOL_SOCKET, option, &value, &size) < 0 ? -1 : value;
}

int gmd_systemd_socket(void)
{
    uint64_t n_fds = number_in("LISTEN_FDS");
    if (n_fds == 0 || number_in("LISTEN_PID") != (uint64_t)getpid())
        return -ENOENT;

    int fd = FIRST_PASSED_FD;
    if (n_fds != 1 || option_of(fd, SO_DOMAIN) != AF_UNIX ||
        option_of(fd, SO_TYPE) != SOCK_STREAM || option_of(fd, SO_ACCEPTCONN) != 1)
        return -EINVAL;
    fcntl(fd, F_SETFD, FD_CLOEXEC);
    return fd;
}
