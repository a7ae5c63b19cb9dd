/*
 * Lends a test its identity: it connects to the daemon and hands the socket over. Standard input is
 * a packet socket. Each command is answered by a number, which is negative for a failure.
 *
 *   connect                  the answer carries the socket
 *   user UID [GROUP]         drops root
 *   name TEXT                renames the process
 *   hold BYTES               allocates on the first simulated GPU
 *   fork [PID]               a child, with that PID if one is given, takes over
 *   unshare                  the next child starts a PID namespace
 */
#include <cuda.h>
#include <errno.h>
#include <grp.h>
#include <linux/sched.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "common/socket_path.h"

static void answer(long value, int fd)
{
    char text[32];
    union {
        struct cmsghdr header;
        char bytes[CMSG_SPACE(sizeof(int))];
    } control = {.header = {.cmsg_len = CMSG_LEN(sizeof(int)),
                            .cmsg_level = SOL_SOCKET,
                            .cmsg_type = SCM_RIGHTS}};
    memcpy(CMSG_DATA(&control.header), &fd, sizeof(fd));
    struct iovec vector = {text, (size_t)snprintf(text, sizeof(text), "%ld", value)};
    struct msghdr message = {.msg_iov = &vector,
                             .msg_iovlen = 1,
                             .msg_control = &control,
                             .msg_controllen = fd < 0 ? 0 : sizeof(control)};
    sendmsg(STDIN_FILENO, &message, 0);
}

static void lend_connection(void)
{
    struct gmd_socket_paths paths;
    size_t index;
    int fd = gmd_socket_paths_init(&paths, NULL);
    if (fd == 0)
        fd = gmd_socket_connect(&paths, &index);
    answer(fd, fd);
    if (fd >= 0)
        close(fd);
}

static long become_user(const char *words)
{
    char *end;
    uid_t uid = (uid_t)strtoul(words, &end, 10);
    gid_t group = (gid_t)strtoul(end, NULL, 10);
    return setgroups(group ? 1 : 0, &group) || setgid(uid) || setuid(uid) ? -errno : 0;
}

static long hold(size_t bytes)
{
    CUcontext context;
    CUdeviceptr pointer;
    return cuInit(0) || cuDevicePrimaryCtxRetain(&context, 0) || cuCtxSetCurrent(context) ||
                   cuMemAlloc(&pointer, bytes)
               ? -EIO
               : 0;
}

static void hand_over(pid_t wanted)
{
    struct clone_args arguments = {
        .exit_signal = SIGCHLD, .set_tid = (uintptr_t)&wanted, .set_tid_size = 1};
    long child = wanted ? syscall(SYS_clone3, &arguments, sizeof(arguments)) : fork();
    if (child == 0)
        return;
    answer(child < 0 ? -errno : child, -1);
    if (child > 0) {
        waitpid((pid_t)child, NULL, 0);
        _exit(0);
    }
}

int main(void)
{
    char line[256];
    for (ssize_t n; (n = recv(STDIN_FILENO, line, sizeof(line) - 1, 0)) > 0;) {
        line[n] = '\0';
        char *rest = line;
        const char *command = strsep(&rest, " ");
        const char *words = rest ? rest : "";

        if (strcmp(command, "connect") == 0)
            lend_connection();
        else if (strcmp(command, "user") == 0)
            answer(become_user(words), -1);
        else if (strcmp(command, "name") == 0)
            answer(prctl(PR_SET_NAME, words), -1);
        else if (strcmp(command, "hold") == 0)
            answer(hold(strtoull(words, NULL, 10)), -1);
        else if (strcmp(command, "fork") == 0)
            hand_over((pid_t)strtol(words, NULL, 10));
        else if (strcmp(command, "unshare") == 0)
            answer(unshare(CLONE_NEWPID) < 0 ? -errno : 0, -1);
        else
            answer(-EINVAL, -1);
    }
    /* LeakSanitizer cannot run in a process that has dropped root. */
    _exit(0);
}
