#include "daemon/process/info.h"

#include <errno.h>
#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

#include "daemon/process/watch.h"

#ifndef SO_PEERPIDFD
#define SO_PEERPIDFD 77
#endif

static struct gmd_process_info read_info(uint32_t pid, int pidfd)
{
    struct gmd_process_info info = {.pid = pid, .pidfd = pidfd, .has_ended = pidfd == -ESRCH};
    if (info.has_ended)
        return info;

    if (gmd_proc_read_stat(&info.stat, pid) == 0) {
        info.has_uid = gmd_proc_read_uid(&info.uid, pid) == 0;
        gmd_cgroup_read(&info.cgroup, pid);
    }

    /* Asked last: if it lives now, the PID was its own while /proc was read. */
    info.has_ended = gmd_pid_has_ended(pidfd, pid, info.stat.start_ticks);
    if (info.has_ended && !info.stat.has_ended) {
        info.stat = (struct gmd_proc_stat){0};
        info.cgroup = (struct gmd_cgroup){0};
    }
    return info;
}

struct gmd_process_info gmd_process_info_of_pid(uint32_t pid)
{
    return read_info(pid, pid > 0 && pid <= INT32_MAX ? gmd_pidfd_open(pid) : -ESRCH);
}

/* Before Linux 6.5 a socket gives only the number that the peer had when it connected. */
static bool is_another_process(const struct gmd_process_info *info, const struct gmd_peer *peer,
                               int socket_fd, uint64_t alive_ns)
{
    if (info->has_uid && info->uid != peer->viewer.uid && peer->viewer.uid != 0)
        return true;

    struct pollfd socket = {.fd = socket_fd};
    return alive_ns > 0 && gmd_proc_started_ns(info->stat.start_ticks) > alive_ns &&
           poll(&socket, 1, 0) > 0;
}

struct gmd_process_info gmd_process_info_of_peer(const struct gmd_peer *peer, int socket_fd,
                                                 uint64_t alive_ns)
{
    struct gmd_process_info info = {.pidfd = -1};
    int pidfd;
    socklen_t size = sizeof(pidfd);

    if (getsockopt(socket_fd, SOL_SOCKET, SO_PEERPIDFD, &pidfd, &size) == 0) {
        info = read_info(peer->pid, pidfd);
    } else if (peer->pid > 0) {
        info = gmd_process_info_of_pid(peer->pid);
        if (is_another_process(&info, peer, socket_fd, alive_ns)) {
            gmd_process_info_deinit(&info);
            info = (struct gmd_process_info){.pid = peer->pid, .pidfd = -1, .has_ended = true};
        }
    }
    info.has_uid = true;
    info.uid = peer->viewer.uid;
    return info;
}

void gmd_process_info_deinit(struct gmd_process_info *info)
{
    if (info->pidfd >= 0)
        close(info->pidfd);
    info->pidfd = -1;
}
