#include "cli/run/own_daemon.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "cli/base/paths.h"
#include "cli/run/environment.h"
#include "common/clock.h"
#include "common/common.h"

#define READY_FD 3
#define READY_FD_TEXT "3"
#define IDLE_TIME "5m"
#define LOG_BYTES 400
#define RETRY_MS 50

/* A job's pipe that stayed open in the daemon would keep its reader waiting. */
static void close_descriptors_from(int first)
{
    DIR *folder = opendir("/proc/self/fd");
    if (!folder)
        _exit(GMD_EXIT_FAILURE);
    for (const struct dirent *entry; (entry = readdir(folder));) {
        int fd = (int)strtol(entry->d_name, NULL, 10);
        if (fd >= first && fd != dirfd(folder))
            close(fd);
    }
    closedir(folder);
}

static _Noreturn void become_daemon(const char *program, const char *socket, int ready_fd,
                                    int log_fd)
{
    /* The second fork leaves the job as gpumemctl's only child. */
    if (setsid() < 0 || fork() != 0)
        _exit(0);

    int null_fd = open("/dev/null", O_RDWR);
    if (null_fd < 0 || chdir("/") < 0)
        _exit(GMD_EXIT_FAILURE);
    dup2(null_fd, STDIN_FILENO);
    dup2(null_fd, STDOUT_FILENO);
    dup2(log_fd >= 0 ? log_fd : null_fd, STDERR_FILENO);
    dup2(ready_fd, READY_FD);
    fcntl(READY_FD, F_SETFD, 0);
    close_descriptors_from(READY_FD + 1);

    sigset_t none;
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
    /* These are meant for the job, or for the service that it runs in. */
    unsetenv(GMD_INJECTION_VARIABLE);
    unsetenv("NOTIFY_SOCKET");
    unsetenv("LISTEN_FDS");
    unsetenv("WATCHDOG_USEC");

    execl(program, "gpumemd", "--socket", socket, "--ready-fd", READY_FD_TEXT, "--exit-when-idle",
          IDLE_TIME, "--metrics-listen", "off", (char *)NULL);
    fprintf(stderr, "%s: %s", program, strerror(errno));
    _exit(GMD_EXIT_FAILURE);
}

/* Takes the daemon's first words. Unlike a pipe it needs no reader, and it cannot grow. */
static int make_log(void)
{
    int fd = memfd_create("gpumemd-log", MFD_CLOEXEC | MFD_ALLOW_SEALING);
    if (fd >= 0 && (ftruncate(fd, LOG_BYTES) < 0 || fcntl(fd, F_ADD_SEALS, F_SEAL_GROW) < 0)) {
        close(fd);
        return -1;
    }
    return fd;
}

/* Waits until the daemon is ready or gone. error then says what to blame if none listens. */
static void start(const char *program, const char *socket, uint64_t timeout_ns,
                  struct gmd_error *error)
{
    int ready[2];
    if (pipe2(ready, O_CLOEXEC) < 0) {
        gmd_error_set(error, "cannot start gpumemd: %s", strerror(errno));
        return;
    }
    int log_fd = make_log();

    pid_t pid = fork();
    if (pid == 0)
        become_daemon(program, socket, ready[1], log_fd);
    close(ready[1]);
    while (pid > 0 && waitpid(pid, NULL, 0) < 0 && errno == EINTR)
        continue;

    struct timespec timeout = gmd_timespec(timeout_ns);
    ppoll(&(struct pollfd){.fd = ready[0], .events = POLLIN}, 1, &timeout, NULL);
    close(ready[0]);

    char log[LOG_BYTES + 1] = "";
    if (log_fd >= 0) {
        if (pread(log_fd, log, LOG_BYTES, 0) > 0)
            log[strcspn(log, "\n")] = '\0';
        close(log_fd);
    }
    gmd_error_set(error, "cannot start a daemon at %s%s%s", socket, log[0] ? ": " : "", log);
}

static bool is_absent(int r)
{
    return r == -ENOENT || r == -ECONNREFUSED;
}

static int start_and_connect(struct gmd_connection *connection, const char *program,
                             const char *socket, uint64_t timeout_ns, struct gmd_error *error)
{
    uint64_t deadline_ns = gmd_now_ns() + timeout_ns;
    for (;;) {
        struct gmd_error failure;
        start(program, socket, timeout_ns, &failure);
        int r = gmd_connection_open(connection, socket, timeout_ns, error);
        if (!is_absent(r))
            return r;

        /* Another daemon has the lock and does not listen: it is coming up, or going down. */
        *error = failure;
        if (!strstr(failure.message, "already") || gmd_now_ns() >= deadline_ns)
            return r;
        poll(NULL, 0, RETRY_MS);
    }
}

int gmd_own_daemon_connect(struct gmd_connection *connection, const char *socket,
                           uint64_t timeout_ns, struct gmd_error *error)
{
    int r = gmd_connection_open(connection, socket, timeout_ns, error);
    /* A system socket that is closed to this user is as good as none. */
    if (!is_absent(r) && (socket || r != -EACCES))
        return r;

    struct gmd_socket_paths paths;
    if (gmd_socket_paths_init(&paths, socket) < 0)
        return r;
    if (!socket) {
        socket = paths.paths[paths.first_own];
        r = gmd_socket_make_own_folder(socket);
        if (r < 0)
            return GMD_FAIL(error, r, "cannot make a private folder for %s: %s", socket,
                            strerror(-r));
    }

    char *program = gmd_installed_path("gpumemd", error);
    if (!program)
        return -ENOENT;
    char *absolute = gmd_absolute_path(socket);
    r = start_and_connect(connection, program, absolute, timeout_ns, error);
    free(absolute);
    free(program);
    return r;
}
