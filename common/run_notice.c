#include "common/run_notice.h"

#include <errno.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/time.h>
#include <unistd.h>

#include "common/text.h"

#define SEND_LIMIT_US 100000
#define ID_MAX_BYTES 32

socklen_t gmd_run_notice_address(struct sockaddr_un *out, const char *token)
{
    const char *slash = token ? strchr(token, '/') : NULL;
    if (!slash || slash - token > ID_MAX_BYTES)
        return 0;

    *out = (struct sockaddr_un){.sun_family = AF_UNIX};
    int length = snprintf(out->sun_path + 1, sizeof(out->sun_path) - 1, "gpumem-run-%.*s",
                          (int)(slash - token), token);
    return (socklen_t)(offsetof(struct sockaddr_un, sun_path) + 1 + (size_t)length);
}

void gmd_run_notice_send(const char *untraced_reason)
{
    const char *token = secure_getenv("GPUMEM_RUN");
    struct sockaddr_un address;
    socklen_t address_bytes = gmd_run_notice_address(&address, token);
    int fd = address_bytes ? socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0) : -1;
    if (fd < 0)
        return;

    struct gmd_run_notice notice = {.own_pid = (uint32_t)getpid()};
    gmd_text_copy(notice.token, sizeof(notice.token), token);
    gmd_text_copy(notice.command, sizeof(notice.command), program_invocation_short_name);
    gmd_text_copy(notice.untraced_reason, sizeof(notice.untraced_reason), untraced_reason);

    struct timeval limit = {.tv_usec = SEND_LIMIT_US};
    if (setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &limit, sizeof(limit)) == 0)
        sendto(fd, &notice, sizeof(notice), MSG_NOSIGNAL, (struct sockaddr *)&address,
               address_bytes);
    close(fd);
}
