/* gpumemd-symbols: reads jobs' binaries for the daemon, which it therefore cannot harm. */
#include <err.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <unistd.h>

#include "common/common.h"
#include "common/units.h"
#include "daemon/symbols/reader/reader.h"
#include "proto/capture.pb-c.h"
#include "proto/frame.h"

#define MAX_DATA_BYTES (2 * GMD_GIB) /* Mapped files do not count. */
#define NICENESS 10

struct cached {
    uint64_t file; /* 0 if the entry is free. */
    uint64_t last_use;
    struct gmd_binary binary;
};

struct found {
    Gmd__Symbol symbol;
    Gmd__SourceFrame *pointers[GMD_SYMBOLS_MAX_DEPTH];
    Gmd__SourceFrame messages[GMD_SYMBOLS_MAX_DEPTH];
    struct gmd_source_frame frames[GMD_SYMBOLS_MAX_DEPTH];
};

static struct cached cache[64];

static void lower_limit(int resource, rlim_t wanted)
{
    struct rlimit limit;
    if (getrlimit(resource, &limit) < 0)
        err(EXIT_FAILURE, "getrlimit");
    limit.rlim_cur = limit.rlim_max = GMD_MIN(limit.rlim_cur, wanted);
    if (setrlimit(resource, &limit) < 0)
        err(EXIT_FAILURE, "setrlimit");
}

static void confine(void)
{
    /* A daemon that died before this has closed the socket, which ends the child as well. */
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
    (void)setpriority(PRIO_PROCESS, 0, NICENESS);
    lower_limit(RLIMIT_CORE, 0); /* A core file would hold parts of many users' binaries. */
#ifndef GMD_SANITIZED            /* A sanitizer reserves terabytes. */
    lower_limit(RLIMIT_DATA, MAX_DATA_BYTES);
#endif
}

/* Returns the file's descriptor, or -1 when the daemon has hung up. */
static int receive(struct gmd_symbols_request *request)
{
    int fd;
    _Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof(fd))];
    struct iovec data = {request, sizeof(*request)};
    struct msghdr message = {.msg_iov = &data,
                             .msg_iovlen = 1,
                             .msg_control = control,
                             .msg_controllen = sizeof(control)};

    ssize_t n_read = recvmsg(STDIN_FILENO, &message, MSG_WAITALL | MSG_CMSG_CLOEXEC);
    if (n_read <= 0)
        return -1;
    struct cmsghdr *header = CMSG_FIRSTHDR(&message);
    if (n_read != sizeof(*request) || request->version != GMD_SYMBOLS_VERSION ||
        request->n_addresses > GMD_SYMBOLS_MAX_ADDRESSES || !header ||
        header->cmsg_type != SCM_RIGHTS || header->cmsg_len != CMSG_LEN(sizeof(fd)))
        errx(EXIT_FAILURE, "cannot understand the daemon; restart it if it was upgraded");
    memcpy(&fd, CMSG_DATA(header), sizeof(fd));
    return fd;
}

static struct gmd_binary *binary_for(const struct gmd_symbols_request *request, int fd)
{
    static uint64_t n_uses;
    struct cached *oldest = cache;

    for (struct cached *entry = cache; entry < cache + GMD_COUNT(cache); entry++) {
        if (entry->file == request->file) {
            close(fd);
            entry->last_use = ++n_uses;
            return &entry->binary;
        }
        if (entry->last_use < oldest->last_use)
            oldest = entry;
    }

    gmd_binary_deinit(&oldest->binary);
    gmd_binary_init(&oldest->binary, fd, &request->build_id);
    oldest->file = request->file;
    oldest->last_use = ++n_uses;
    return &oldest->binary;
}

static bool look_up(struct found *found, struct gmd_binary *binary, uint64_t address)
{
    gmd__symbol__init(&found->symbol);
    found->symbol.address = address;
    found->symbol.frames = found->pointers;
    found->symbol.n_frames = gmd_binary_find(binary, address, found->frames);

    for (size_t i = 0; i < found->symbol.n_frames; i++) {
        Gmd__SourceFrame *message = found->pointers[i] = &found->messages[i];
        gmd__source_frame__init(message);
        message->function = found->frames[i].function;
        message->file = found->frames[i].file;
        message->line = found->frames[i].line;
    }
    return found->symbol.n_frames > 0;
}

static bool answer(const struct gmd_symbols_request *request, struct gmd_binary *binary)
{
    static struct found found[GMD_SYMBOLS_MAX_ADDRESSES];
    Gmd__Symbol *pointers[GMD_SYMBOLS_MAX_ADDRESSES];
    Gmd__Symbols symbols = GMD__SYMBOLS__INIT;

    symbols.symbols = pointers;
    for (size_t i = 0; i < request->n_addresses; i++)
        if (look_up(&found[i], binary, request->addresses[i]))
            pointers[symbols.n_symbols++] = &found[i].symbol;

    struct gmd_buffer frame = {0};
    if (gmd_frame_append(&frame, &symbols.base, GMD_FRAME_MAX_BYTES) < 0)
        errx(EXIT_FAILURE, "out of memory");
    size_t n_sent = 0;
    for (ssize_t n = 0; n >= 0 && (n_sent += (size_t)n) < frame.size_bytes;)
        n = send(STDIN_FILENO, frame.data + n_sent, frame.size_bytes - n_sent, MSG_NOSIGNAL);
    bool is_whole = n_sent == frame.size_bytes;
    gmd_buffer_deinit(&frame);
    return is_whole;
}

int main(int n_arguments, char **arguments)
{
    (void)arguments;
    int type;
    socklen_t type_bytes = sizeof(type);
    if (n_arguments != 1 || getsockopt(STDIN_FILENO, SOL_SOCKET, SO_TYPE, &type, &type_bytes) < 0)
        errx(2, "only gpumemd runs this program; see `gpumemctl stacks`");
    if (elf_version(EV_CURRENT) == EV_NONE)
        errx(EXIT_FAILURE, "libelf is too old");
    confine();

    struct gmd_symbols_request request;
    for (int fd; (fd = receive(&request)) >= 0;)
        if (!answer(&request, binary_for(&request, fd)))
            break;
    return EXIT_SUCCESS;
}
