#include "daemon/symbols/backlog.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "common/common.h"
#include "daemon/core/discard.h"
#include "proto/proto.h"

#define ADDRESS_BITS 48
#define ADDRESS_COST_BYTES 32U /* In a table and in an array, both with room to grow. */
#define MODULE_COST_BYTES (2 * sizeof(struct gmd_backlog_module))

struct gmd_backlog_user {
    TAILQ_ENTRY(gmd_backlog_user) link;
    TAILQ_HEAD(, gmd_backlog_module) queue;
    uint32_t uid;
    size_t n_processes;
    struct gmd_map files; /* How many of the user's modules are each file, by its number. */
    bool was_refused;
};

struct gmd_backlog_process {
    struct gmd_backlog_user *user;
    uint32_t key;
    struct gmd_map modules; /* Pointers, by id. */
    struct gmd_map seen;    /* The set of its addresses. */
    size_t n_queued;
    struct gmd_charge charge;
    bool has_ended;
};

static void *find_pointer(const struct gmd_map *map, uint64_t key)
{
    void **slot = gmd_map_find(map, key);
    return slot ? *slot : NULL;
}

/* Returns a zeroed object that the map now points to, or NULL. */
static void *add_object(struct gmd_map *map, uint64_t key, size_t size_bytes)
{
    void *object = calloc(1, size_bytes);
    void **slot = object ? gmd_map_put(map, key) : NULL;
    if (!slot) {
        free(object);
        return NULL;
    }
    return *slot = object;
}

static void remove_object(struct gmd_map *map, uint64_t key)
{
    void **slot = gmd_map_find(map, key);
    free(*slot);
    gmd_map_erase(map, slot);
}

static void refuse(struct gmd_backlog_user *user, const char *what)
{
    if (!user->was_refused)
        (void)fprintf(stderr,
                      "gpumemd: no room for more %s of uid %" PRIu32
                      "; new frames show as library+offset until jobs end\n",
                      what, user->uid);
    user->was_refused = true;
}

static bool charge(struct gmd_backlog *backlog, struct gmd_backlog_process *process, size_t bytes)
{
    /* An empty charge does not keep its user alive. */
    if (process->charge.amount == 0)
        process->charge =
            (struct gmd_charge){.user = gmd_quotas_user(backlog->quotas, process->user->uid),
                                .resource = GMD_RESOURCE_SYMBOL_BYTES};
    if (process->charge.user && gmd_charge_try_add(&process->charge, bytes))
        return true;
    refuse(process->user, "code addresses");
    return false;
}

static struct gmd_backlog_user *user_get(struct gmd_backlog *backlog, uint32_t uid)
{
    struct gmd_backlog_user *user = find_pointer(&backlog->users, (uint64_t)uid + 1);
    if (user)
        return user;

    user = add_object(&backlog->users, (uint64_t)uid + 1, sizeof(*user));
    if (user) {
        *user = (struct gmd_backlog_user){.uid = uid, .files = GMD_MAP_INIT(size_t)};
        TAILQ_INIT(&user->queue);
    }
    return user;
}

static void user_put(struct gmd_backlog *backlog, struct gmd_backlog_user *user)
{
    if (user->n_processes > 0)
        return;
    gmd_map_deinit(&user->files);
    remove_object(&backlog->users, (uint64_t)user->uid + 1);
}

static struct gmd_backlog_process *process_get(struct gmd_backlog *backlog, uint32_t key,
                                               uint32_t uid)
{
    struct gmd_backlog_process *process = find_pointer(&backlog->processes, key);
    struct gmd_backlog_user *user = process ? NULL : user_get(backlog, uid);
    if (!user)
        return process;

    process = add_object(&backlog->processes, key, sizeof(*process));
    if (process) {
        *process = (struct gmd_backlog_process){
            .user = user, .key = key, .modules = GMD_MAP_INIT(void *), .seen = {.slot_words = 1}};
        user->n_processes++;
    }
    user_put(backlog, user);
    return process;
}

static void module_free(struct gmd_backlog *backlog, struct gmd_backlog_module *module)
{
    if (module->file) {
        struct gmd_map *files = &module->process->user->files;
        size_t *n_uses = gmd_map_find(files, module->file->number);
        if (--*n_uses == 0)
            gmd_map_erase(files, n_uses);
        gmd_files_release(&backlog->files, module->file);
    }
    free(module->addresses);
    free(module);
}

static void process_free(struct gmd_backlog *backlog, struct gmd_backlog_process *process)
{
    struct gmd_backlog_user *user = process->user;
    size_t cursor = 0;

    for (void **slot; (slot = gmd_map_next(&process->modules, &cursor));)
        module_free(backlog, *slot);
    gmd_map_deinit(&process->modules);
    gmd_map_deinit(&process->seen);
    gmd_charge_release(&process->charge);
    user->n_processes--;
    remove_object(&backlog->processes, process->key);
    user_put(backlog, user);
}

void gmd_backlog_init(struct gmd_backlog *backlog, struct gmd_quotas *quotas,
                      const struct gmd_symbolizer_options *options)
{
    *backlog = (struct gmd_backlog){.options = *options,
                                    .quotas = quotas,
                                    .files = {.max_files = options->max_files},
                                    .processes = GMD_MAP_INIT(void *),
                                    .users = GMD_MAP_INIT(void *)};
    TAILQ_INIT(&backlog->turns);
}

void gmd_backlog_deinit(struct gmd_backlog *backlog)
{
    size_t cursor = 0;

    for (void **slot; (slot = gmd_map_next(&backlog->processes, &cursor)); cursor--)
        process_free(backlog, *slot);
    gmd_map_deinit(&backlog->processes);
    gmd_map_deinit(&backlog->users);
}

static void enqueue(struct gmd_backlog *backlog, struct gmd_backlog_module *module)
{
    struct gmd_backlog_user *user = module->process->user;
    if (module->is_queued || !module->file || module->n_addresses == 0)
        return;

    if (TAILQ_EMPTY(&user->queue))
        TAILQ_INSERT_TAIL(&backlog->turns, user, link);
    TAILQ_INSERT_TAIL(&user->queue, module, link);
    module->is_queued = true;
    module->process->n_queued++;
}

static void add_module(struct gmd_backlog *backlog, struct gmd_backlog_process *process,
                       uint32_t id, const ProtobufCBinaryData *build_id)
{
    struct gmd_backlog_module *module = find_pointer(&process->modules, id);
    if (module || id > GMD_MODULES_MAX || build_id->len > sizeof(module->build_id.bytes) ||
        !charge(backlog, process, MODULE_COST_BYTES))
        return;

    module = add_object(&process->modules, id, sizeof(*module));
    if (!module)
        return;
    module->process = process;
    module->key = process->key;
    module->uid = process->user->uid;
    module->id = id;
    module->build_id.size_bytes = build_id->len;
    if (build_id->len > 0)
        memcpy(module->build_id.bytes, build_id->data, build_id->len);
}

static void add_address(struct gmd_backlog *backlog, struct gmd_backlog_process *process,
                        uint32_t id, uint64_t address)
{
    struct gmd_backlog_module *module = find_pointer(&process->modules, id);
    uint64_t key = (uint64_t)id << ADDRESS_BITS | address;
    if (!module || address >> ADDRESS_BITS || gmd_map_find(&process->seen, key) ||
        !charge(backlog, process, ADDRESS_COST_BYTES))
        return;

    if (gmd_array_reserve(&module->addresses, &module->capacity, module->n_addresses + 1,
                          sizeof(address)) < 0 ||
        !gmd_map_put(&process->seen, key))
        return;
    module->addresses[module->n_addresses++] = address;
    enqueue(backlog, module);
}

void gmd_backlog_define(struct gmd_backlog *backlog, uint32_t key, uint32_t uid,
                        const Gmd__Definition *definition)
{
    bool is_module = definition->body_case == GMD__DEFINITION__BODY_MODULE;
    if (!is_module && definition->body_case != GMD__DEFINITION__BODY_STACK)
        return;
    struct gmd_backlog_process *process = process_get(backlog, key, uid);
    if (!process)
        return;

    if (is_module) {
        add_module(backlog, process, definition->id, &definition->module->build_id);
        return;
    }
    const Gmd__Stack *stack = definition->stack;
    for (size_t i = 0; i < GMD_MIN(stack->n_module, stack->n_address); i++)
        add_address(backlog, process, stack->module[i], stack->address[i]);
}

static int attach_file(struct gmd_backlog *backlog, struct gmd_backlog_module *module, int fd)
{
    struct gmd_map *files = &module->process->user->files;
    struct gmd_file *file;
    int r = gmd_files_adopt(&backlog->files, fd, &module->build_id, &file);
    if (r < 0)
        return r;

    size_t *n_uses = files->n_entries < backlog->options.max_user_files
                         ? gmd_map_put(files, file->number)
                         : gmd_map_find(files, file->number);
    if (!n_uses) {
        gmd_files_release(&backlog->files, file);
        return -EMFILE;
    }
    ++*n_uses;
    module->file = file;
    enqueue(backlog, module);
    return 0;
}

void gmd_backlog_add_file(struct gmd_backlog *backlog, uint32_t key, uint32_t id, int fd)
{
    struct gmd_backlog_process *process = find_pointer(&backlog->processes, key);
    struct gmd_backlog_module *module = process ? find_pointer(&process->modules, id) : NULL;

    if (!module || module->file)
        gmd_discard(fd);
    else if (attach_file(backlog, module, fd) == -EMFILE)
        refuse(process->user, "binaries");
}

void gmd_backlog_release(struct gmd_backlog *backlog, uint32_t key)
{
    struct gmd_backlog_process *process = find_pointer(&backlog->processes, key);
    if (!process)
        return;
    process->has_ended = true;
    if (process->n_queued == 0)
        process_free(backlog, process);
}

bool gmd_backlog_is_busy(const struct gmd_backlog *backlog, uint32_t key)
{
    const struct gmd_backlog_process *process = find_pointer(&backlog->processes, key);
    return process && process->n_queued > 0;
}

struct gmd_backlog_module *gmd_backlog_next(const struct gmd_backlog *backlog)
{
    const struct gmd_backlog_user *user = TAILQ_FIRST(&backlog->turns);
    return user ? TAILQ_FIRST(&user->queue) : NULL;
}

void gmd_backlog_finish(struct gmd_backlog *backlog, struct gmd_backlog_module *module,
                        size_t n_addresses)
{
    struct gmd_backlog_process *process = module->process;
    struct gmd_backlog_user *user = process->user;

    module->n_addresses -= n_addresses;
    memmove(module->addresses, module->addresses + n_addresses,
            module->n_addresses * sizeof(*module->addresses));
    if (module->n_addresses == 0) {
        TAILQ_REMOVE(&user->queue, module, link);
        module->is_queued = false;
        process->n_queued--;
    }

    TAILQ_REMOVE(&backlog->turns, user, link);
    if (!TAILQ_EMPTY(&user->queue))
        TAILQ_INSERT_TAIL(&backlog->turns, user, link);
    if (process->has_ended && process->n_queued == 0)
        process_free(backlog, process);
}
