#include "daemon/limits/saved_changes.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/clock.h"
#include "common/units.h"
#include "daemon/core/log.h"

#define FILE_MAX_BYTES (32 * GMD_MIB)
#define RETRY_NS GMD_SECOND

static void read_boot_id(struct gmd_saved_changes *saved)
{
    FILE *file = fopen("/proc/sys/kernel/random/boot_id", "re");
    if (!file)
        return;
    saved->boot_id[fread(saved->boot_id, 1, sizeof(saved->boot_id) - 1, file)] = '\0';
    fclose(file);
}

/* The folder may be one that everybody can write to. */
static int read_own_file(struct gmd_buffer *out, int fd)
{
    struct stat status;
    if (fstat(fd, &status) < 0)
        return -errno;
    if (!S_ISREG(status.st_mode) || status.st_uid != geteuid() || (status.st_mode & 022))
        return -EPERM;
    if (status.st_size == 0 || (uint64_t)status.st_size > FILE_MAX_BYTES)
        return -EBADMSG;
    if (gmd_buffer_reserve(out, (size_t)status.st_size) < 0)
        return -ENOMEM;

    out->size_bytes = (size_t)status.st_size;
    return read(fd, out->data, out->size_bytes) == status.st_size ? 0 : -EIO;
}

static int restore(struct gmd_budgets *budgets, const Gmd__SavedChange *item)
{
    if (item->kind >= GMD_N_BUDGET_KINDS || !strchr(item->name, ':') || !item->change ||
        !gmd_change_is_valid(item->change))
        return -EBADMSG;
    struct gmd_budget *budget = gmd_budget_new(item->kind, item->key, item->name);
    if (!budget)
        return -ENOMEM;

    gmd_budget_change(budget, item->change, false);
    budget->is_memory_uncapped = item->is_memory_uncapped;
    budget->is_sm_uncapped = item->is_sm_uncapped;
    budget->changed_by_uid = item->changed_by_uid;
    budget->empty_since_ns = gmd_now_ns();
    TAILQ_INSERT_TAIL(budgets, budget, link);
    return 0;
}

static int decode(struct gmd_saved_changes *saved, const struct gmd_buffer *content,
                  struct gmd_budgets *budgets)
{
    Gmd__SavedChanges *message =
        gmd__saved_changes__unpack(NULL, content->size_bytes, content->data);
    if (!message)
        return -EBADMSG;

    int r = 0;
    saved->is_stale = strcmp(message->boot_id, saved->boot_id) != 0;
    for (size_t i = 0; r == 0 && !saved->is_stale && i < message->n_items; i++)
        r = restore(budgets, message->items[i]);
    gmd__saved_changes__free_unpacked(message, NULL);
    return r;
}

void gmd_saved_changes_load(struct gmd_saved_changes *saved, const char *state_dir,
                            const char *socket_path, struct gmd_budgets *budgets)
{
    struct gmd_buffer content = {0};

    snprintf(saved->path, sizeof(saved->path), state_dir ? "%s/limits" : "%s.limits",
             state_dir ? state_dir : socket_path);
    read_boot_id(saved);

    int fd = open(saved->path, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    int r = fd < 0 ? -errno : read_own_file(&content, fd);
    if (fd >= 0)
        close(fd);
    if (r == 0)
        r = decode(saved, &content, budgets);
    gmd_buffer_deinit(&content);
    if (r < 0 && r != -ENOENT)
        gmd_log("cannot read the changed limits from %s: %s; set them again", saved->path,
                r == -EPERM     ? "it is not a file that only this user can write"
                : r == -EBADMSG ? "it is damaged"
                                : strerror(-r));
}

/* Messages that follow each other read as one, with all their items. */
static int append(struct gmd_buffer *out, char *boot_id, struct gmd_budget *budget)
{
    Gmd__SavedChange item = GMD__SAVED_CHANGE__INIT;
    item.kind = budget->kind;
    item.key = budget->key;
    item.name = budget->name;
    item.change = &budget->change;
    item.is_memory_uncapped = budget->is_memory_uncapped;
    item.is_sm_uncapped = budget->is_sm_uncapped;
    item.changed_by_uid = budget->changed_by_uid;

    Gmd__SavedChange *items[] = {&item};
    Gmd__SavedChanges message = GMD__SAVED_CHANGES__INIT;
    if (out->size_bytes == 0)
        message.boot_id = boot_id;
    message.n_items = 1;
    message.items = items;

    int r = gmd_buffer_reserve(out, gmd__saved_changes__get_packed_size(&message));
    if (r == 0)
        out->size_bytes += gmd__saved_changes__pack(&message, out->data + out->size_bytes);
    return r;
}

static int replace_file(const char *path, const struct gmd_buffer *content)
{
    char draft[PATH_MAX + sizeof(".XXXXXX")];
    snprintf(draft, sizeof(draft), "%s.XXXXXX", path);
    int fd = mkostemp(draft, O_CLOEXEC);
    if (fd < 0)
        return -errno;

    ssize_t n_written = write(fd, content->data, content->size_bytes);
    int r = n_written < 0 ? -errno : (size_t)n_written < content->size_bytes ? -ENOSPC : 0;
    if (close(fd) < 0 && r == 0)
        r = -errno;
    if (r == 0 && rename(draft, path) < 0)
        r = -errno;
    if (r < 0)
        unlink(draft);
    return r;
}

static void write_file(void *context)
{
    struct gmd_saved_changes *saved = context;

    if (saved->content.size_bytes > 0)
        saved->result = replace_file(saved->path, &saved->content);
    else
        saved->result = unlink(saved->path) < 0 && errno != ENOENT ? -errno : 0;
}

static void end_write(struct gmd_saved_changes *saved, int result)
{
    gmd_buffer_deinit(&saved->content);
    if (result < 0 && saved->retry_ns == 0)
        gmd_log("cannot save the changed limits in %s: %s; a restart would lose them", saved->path,
                strerror(-result));
    saved->retry_ns = result < 0 ? gmd_now_ns() + RETRY_NS : 0;
    saved->is_stale |= result < 0;
}

static void begin_write(struct gmd_saved_changes *saved, const struct gmd_budgets *budgets)
{
    struct gmd_budget *budget;
    int r = 0;

    saved->is_stale = false;
    /* After a restart all are empty for a while, and the first are the first to be forgotten. */
    for (int is_in_use = 0; is_in_use <= 1; is_in_use++)
        TAILQ_FOREACH (budget, budgets, link)
            if (r == 0 && gmd_budget_is_changed(budget) && (budget->n_members > 0) == is_in_use)
                r = append(&saved->content, saved->boot_id, budget);
    if (r == 0)
        r = gmd_task_start(&saved->task, write_file, saved);
    if (r < 0)
        end_write(saved, r);
}

void gmd_saved_changes_work(struct gmd_saved_changes *saved, const struct gmd_budgets *budgets,
                            struct gmd_turns *turns)
{
    if (gmd_task_finish(&saved->task, turns))
        end_write(saved, saved->result);
    if (saved->is_stale && !saved->task.is_running && gmd_turns_is_due(turns, saved->retry_ns)) {
        begin_write(saved, budgets);
        gmd_turns_hurry(turns);
    }
}
