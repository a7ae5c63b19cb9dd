#include "cli/source/capture_file.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "cli/base/message.h"
#include "common/common.h"
#include "common/units.h"
#include "proto/frame.h"

#define DEFAULT_MAX_BYTES GMD_GIB
/* A smaller capture is read about as soon as its summary. */
#define SUMMARY_FROM_BYTES (4 * GMD_MIB)

/* The last part of the size is kept for the summary. */
static uint64_t room_bytes(const struct gmd_capture_file *file)
{
    return file->max_bytes - file->max_bytes / 16;
}

static int explain(const struct gmd_capture_file *file, int r, struct gmd_error *error)
{
    return GMD_FAIL(error, -EIO, "cannot write %s: %s",
                    strcmp(file->path, "-") == 0 ? "the capture to stdout" : file->path,
                    strerror(-r));
}

static int open_path(struct gmd_capture_file *file)
{
    const int flags = O_WRONLY | O_CREAT | O_CLOEXEC | O_NOCTTY;

    file->fd = open(file->path, flags | O_EXCL, 0600);
    file->made_file = file->fd >= 0;
    return file->fd < 0 && errno == EEXIST ? open(file->path, flags, 0600) : file->fd;
}

bool gmd_capture_goes_to_stdout(const char *path)
{
    struct stat named;
    struct stat out;

    /* Nothing is spoilt when both go to /dev/null. */
    return strcmp(path, "-") == 0 ||
           (stat(path, &named) == 0 && fstat(STDOUT_FILENO, &out) == 0 && !S_ISCHR(out.st_mode) &&
            named.st_dev == out.st_dev && named.st_ino == out.st_ino);
}

int gmd_capture_file_init(struct gmd_capture_file *file, const char *path, uint64_t max_bytes,
                          struct gmd_error *error)
{
    bool is_stdout = strcmp(path, "-") == 0;
    struct stat status;

    *file = (struct gmd_capture_file){.path = gmd_must(strdup(path)), .max_bytes = UINT64_MAX};
    file->fd = is_stdout ? fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 0) : open_path(file);
    if (file->fd < 0 || fstat(file->fd, &status) < 0)
        return explain(file, -errno, error);
    if (isatty(file->fd))
        return GMD_FAIL(error, -EINVAL, "a capture is binary; give -o FILE, or a pipe");
    if (is_stdout || !S_ISREG(status.st_mode))
        return max_bytes == 0 ? 0
                              : GMD_FAIL(error, -EINVAL,
                                         "--max-size needs -o FILE, as what has gone to a stream "
                                         "cannot be thinned");

    /* Some network file systems have no locks, and that is no reason to refuse. */
    if (flock(file->fd, LOCK_EX | LOCK_NB) < 0 && errno == EWOULDBLOCK) {
        file->made_file = false;
        return GMD_FAIL(error, -EBUSY,
                        "another gpumemctl is writing %s; put %%r or %%p in the name", path);
    }
    file->max_bytes = max_bytes ? max_bytes : DEFAULT_MAX_BYTES;
    return gmd_thinner_new(&file->thinner) < 0 ? explain(file, -ENOMEM, error) : 0;
}

void gmd_capture_file_deinit(struct gmd_capture_file *file)
{
    if (!file->path)
        return;
    if (file->made_file && file->size_bytes == 0)
        unlink(file->path);
    if (file->fd >= 0)
        close(file->fd);
    gmd_replacement_discard(&file->next);
    gmd_thinner_free(file->thinner);
    free(file->path);
    *file = (struct gmd_capture_file){0};
}

int gmd_capture_file_begin(struct gmd_capture_file *file, struct gmd_error *error)
{
    return file->thinner && ftruncate(file->fd, 0) < 0 ? explain(file, -errno, error) : 0;
}

static void note_failure(struct gmd_capture_file *file, int r)
{
    gmd_error_set(&file->cause, "%s",
                  r == -EFBIG ? "its stacks, names and totals alone are too large; raise --max-size"
                              : strerror(-r));
    file->n_bytes_to_retry = file->max_bytes / 16;
}

/* Of all that the thinner has been fed. */
static void begin_replacement(struct gmd_capture_file *file)
{
    struct gmd_buffer head = {0};

    gmd_replacement_discard(&file->next);
    file->next_thinning.max_bytes = file->max_bytes;
    int r = gmd_replacement_open(&file->next, file->path, file->fd);
    if (r == 0)
        r = gmd_thinner_write_head(file->thinner, room_bytes(file) / 4, room_bytes(file) / 2,
                                   &file->next_thinning, &head);
    if (r == 0)
        r = gmd_replacement_write(&file->next, head.data, head.size_bytes);
    if (r < 0) {
        gmd_replacement_discard(&file->next);
        note_failure(file, r);
    }
    gmd_buffer_deinit(&head);
}

static bool replace(struct gmd_capture_file *file)
{
    uint64_t size_bytes = file->next.size_bytes;
    if (!file->next.path)
        return false;

    int r = gmd_replacement_commit(&file->next, &file->fd);
    if (r < 0) {
        note_failure(file, r);
        return false;
    }
    file->size_bytes = size_bytes;
    file->thinning = file->next_thinning;
    file->is_behind = false;
    return true;
}

/* If there is room for only one of the two files, the one with the name goes first. */
static int append(struct gmd_capture_file *file, const uint8_t *data, size_t size_bytes)
{
    int r = gmd_write_all(file->fd, data, size_bytes);

    if (r < 0 && file->next.path) {
        if (!replace(file) && lseek(file->fd, (off_t)file->size_bytes, SEEK_SET) < 0)
            return r;
        r = gmd_write_all(file->fd, data, size_bytes);
    }
    if (r < 0)
        return r;
    file->size_bytes += size_bytes;
    if (file->next.path && (r = gmd_replacement_write(&file->next, data, size_bytes)) < 0)
        note_failure(file, r);
    return 0;
}

static int take_events(struct gmd_capture_file *file, const uint8_t *data, size_t size_bytes,
                       struct gmd_error *error)
{
    if (file->size_bytes + size_bytes > room_bytes(file))
        replace(file);
    file->is_behind |= file->size_bytes + size_bytes > room_bytes(file);

    int r = file->is_behind ? 0 : append(file, data, size_bytes);
    if (r < 0) {
        /* A part may have been written, and that opens as a capture that was cut. */
        file->size_bytes = (uint64_t)GMD_MAX(lseek(file->fd, 0, SEEK_CUR), (off_t)file->size_bytes);
        return explain(file, r, error);
    }
    if (!file->thinner || (r = gmd_thinner_feed(file->thinner, data, size_bytes, error)) < 0)
        return r;

    file->n_bytes_to_retry -= GMD_MIN(file->n_bytes_to_retry, size_bytes);
    if (!file->next.path && file->n_bytes_to_retry == 0 &&
        (file->is_behind || file->size_bytes >= room_bytes(file) / 4 * 3))
        begin_replacement(file);
    if (file->is_behind)
        replace(file);
    return 0;
}

int gmd_capture_file_write(struct gmd_capture_file *file, struct gmd_buffer *bytes,
                           struct gmd_error *error)
{
    size_t taken_bytes = 0;
    int r = 0;

    while (r == 0) {
        size_t end = taken_bytes + (file->size_bytes == 0 ? GMD_CAPTURE_MAGIC_BYTES : 0);
        struct gmd_frame frame;
        /* In small steps, so that a replacement begins in time. */
        while (end < bytes->size_bytes && end - taken_bytes < file->max_bytes / 64 &&
               (r = gmd_frame_parse(&frame, bytes->data + end, bytes->size_bytes - end,
                                    GMD_CAPTURE_FRAME_MAX_BYTES)) == 0)
            end += frame.total_bytes;
        if (r == -EMSGSIZE)
            return GMD_FAIL(error, -EPROTO, "the daemon sent an event that is too long");
        r = 0;
        if (end == taken_bytes || end > bytes->size_bytes)
            break;
        r = take_events(file, bytes->data + taken_bytes, end - taken_bytes, error);
        taken_bytes = end;
    }
    gmd_buffer_consume(bytes, taken_bytes);
    return r;
}

/* The summary goes before the Trailer. It is only a help, so a failure is no error. */
static int add_summary(struct gmd_capture_file *file)
{
    struct gmd_buffer trailer = {0};
    struct gmd_buffer ending = {0};
    int r = 0;

    if (gmd_thinner_write_trailer(file->thinner, &trailer) == 0) {
        uint64_t offset = file->size_bytes - trailer.size_bytes;
        if (gmd_thinner_write_summary(file->thinner, &file->thinning, offset, &ending) == 0 &&
            ending.size_bytes <= GMD_MIN(file->max_bytes - offset, offset / 2) &&
            lseek(file->fd, (off_t)offset, SEEK_SET) >= 0) {
            if (gmd_write_all(file->fd, ending.data, ending.size_bytes) == 0)
                file->size_bytes = offset + ending.size_bytes;
            else if (ftruncate(file->fd, (off_t)file->size_bytes) < 0 ||
                     lseek(file->fd, (off_t)offset, SEEK_SET) < 0)
                r = -errno;
            else
                r = gmd_write_all(file->fd, trailer.data, trailer.size_bytes);
        }
    }
    gmd_buffer_deinit(&trailer);
    gmd_buffer_deinit(&ending);
    return r;
}

int gmd_capture_file_finish(struct gmd_capture_file *file, int r, struct gmd_error *error)
{
    if (file->is_behind) {
        begin_replacement(file);
        replace(file);
    }
    gmd_replacement_discard(&file->next);
    if (r == 0 && file->is_behind)
        r = GMD_FAIL(error, -EIO, "%s reached %s, and cannot be thinned: %s", file->path,
                     gmd_format_size((int64_t)file->max_bytes).text, file->cause.message);
    if (r == 0 && file->thinner && file->size_bytes >= SUMMARY_FROM_BYTES &&
        (r = add_summary(file)) < 0)
        r = explain(file, r, error);

    /* A network file system reports a full quota only now. */
    if (close(file->fd) < 0 && r == 0)
        r = explain(file, -errno, error);
    file->fd = -1;
    return r;
}
