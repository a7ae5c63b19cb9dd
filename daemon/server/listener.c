#include "daemon/server/listener.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include "daemon/core/systemd.h"

struct lock_path {
    char text[GMD_SOCKET_PATH_BYTES + sizeof(".lock")];
};

static struct lock_path lock_path_of(const struct gmd_listener *listener)
{
    struct lock_path path;
    snprintf(path.text, sizeof(path.text), "%s.lock", listener->path);
    return path;
}

static int make_shared_folder(const char *socket_path)
{
    char copy[GMD_SOCKET_PATH_BYTES];
    snprintf(copy, sizeof(copy), "%s", socket_path);
    const char *folder = dirname(copy);

    mode_t mask = umask(0);
    int r = mkdir(folder, 0755) < 0 && errno != EEXIST ? -errno : 0;
    umask(mask);
    return r == 0 && access(folder, W_OK | X_OK) < 0 ? -errno : r;
}

static int choose_path(struct gmd_listener *listener, const char *chosen, struct gmd_error *error)
{
    struct gmd_socket_paths paths;
    int r = gmd_socket_paths_init(&paths, chosen);
    if (r < 0)
        return GMD_FAIL(error, r, "the socket's path is longer than the %zu bytes allowed",
                        GMD_SOCKET_PATH_BYTES - 1);

    for (size_t i = 0; i < paths.n_paths; i++) {
        memcpy(listener->path, paths.paths[i], sizeof(listener->path));
        r = i < paths.first_own ? make_shared_folder(listener->path)
                                : gmd_socket_make_own_folder(listener->path);
        if (r == 0)
            return 0;
    }
    return GMD_FAIL(error, r, "cannot use the folder of %s: %s; choose another with --socket",
                    listener->path, r == -EPERM ? "it is not yours alone" : strerror(-r));
}

static bool is_file_at(int fd, const char *path)
{
    struct stat opened;
    struct stat named;
    return fstat(fd, &opened) == 0 && lstat(path, &named) == 0 && opened.st_dev == named.st_dev &&
           opened.st_ino == named.st_ino;
}

static int explain_taken(const struct gmd_listener *listener, struct gmd_error *error)
{
    return GMD_FAIL(error, -EADDRINUSE,
                    "another gpumemd is already running on %s; stop it, or choose another "
                    "socket with --socket",
                    listener->path);
}

static int take_lock(struct gmd_listener *listener, struct gmd_error *error)
{
    struct lock_path path = lock_path_of(listener);
    for (;;) {
        int fd = open(path.text, O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0600);
        int r = fd < 0 || flock(fd, LOCK_EX | LOCK_NB) < 0 ? -errno : 0;

        /* A daemon that was just leaving may have removed the file that we locked. */
        if (r == 0 && is_file_at(fd, path.text)) {
            listener->lock_fd = fd;
            return 0;
        }
        if (fd >= 0)
            close(fd);
        if (r == -EWOULDBLOCK)
            return explain_taken(listener, error);
        if (r < 0)
            return GMD_FAIL(error, r, "cannot lock %s: %s", path.text, strerror(-r));
    }
}

static int remove_stale_socket(const struct gmd_listener *listener, struct gmd_error *error)
{
    struct stat status;
    if (lstat(listener->path, &status) < 0)
        return 0;
    if (!S_ISSOCK(status.st_mode))
        return GMD_FAIL(error, -ENOTSOCK,
                        "%s exists and is not a socket; move it, or choose another path",
                        listener->path);

    /* systemd listens without our lock. */
    struct gmd_socket_paths paths;
    size_t index;
    int r = gmd_socket_paths_init(&paths, listener->path);
    if (r == 0)
        r = gmd_socket_connect(&paths, &index);
    if (r >= 0)
        close(r);
    if (r >= 0 || r == -EAGAIN)
        return explain_taken(listener, error);

    if (r == -ECONNREFUSED)
        r = unlink(listener->path) < 0 ? -errno : 0;
    return r < 0 ? GMD_FAIL(error, r, "cannot replace %s: %s", listener->path, strerror(-r)) : 0;
}

static int start_listening(struct gmd_listener *listener, struct gmd_error *error)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    memcpy(address.sun_path, listener->path, sizeof(address.sun_path));

    int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    /* Anybody who can reach the folder may connect. */
    mode_t mask = umask(0111);
    bool is_listening = fd >= 0 && bind(fd, (struct sockaddr *)&address, sizeof(address)) == 0 &&
                        listen(fd, SOMAXCONN) == 0;
    int r = -errno;
    umask(mask);

    if (is_listening) {
        listener->fd = fd;
        return 0;
    }
    if (fd >= 0)
        close(fd);
    return GMD_FAIL(error, r, "cannot listen on %s: %s", listener->path, strerror(-r));
}

static void adopt(struct gmd_listener *listener, int fd)
{
    struct sockaddr_un address = {0};
    socklen_t size = sizeof(address);
    if (getsockname(fd, (struct sockaddr *)&address, &size) == 0)
        memcpy(listener->path, address.sun_path, sizeof(listener->path) - 1);
    listener->fd = fd;
}

int gmd_listener_open(struct gmd_listener *listener, const char *chosen, struct gmd_error *error)
{
    *listener = (struct gmd_listener){.fd = -1, .lock_fd = -1};

    int r = gmd_systemd_socket();
    if (r >= 0) {
        adopt(listener, r);
        return 0;
    }
    if (r != -ENOENT)
        return GMD_FAIL(error, r, "socket activation must pass one listening Unix socket");

    r = choose_path(listener, chosen, error);
    if (r == 0)
        r = take_lock(listener, error);
    if (r == 0)
        r = remove_stale_socket(listener, error);
    if (r == 0)
        r = start_listening(listener, error);
    if (r < 0)
        gmd_listener_close(listener);
    return r;
}

void gmd_listener_close(struct gmd_listener *listener)
{
    if (listener->lock_fd >= 0) {
        /* If the folder was cleaned meanwhile, the names may be another daemon's by now. */
        struct lock_path path = lock_path_of(listener);
        if (is_file_at(listener->lock_fd, path.text)) {
            if (listener->fd >= 0)
                unlink(listener->path);
            unlink(path.text);
        }
        close(listener->lock_fd);
    }
    if (listener->fd >= 0)
        close(listener->fd);
    listener->fd = listener->lock_fd = -1;
}
