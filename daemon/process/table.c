/* Finds, adds and ends processes. The contracts are in process.h. */
#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

#include "common/clock.h"
#include "daemon/core/error.h"
#include "daemon/daemon.h"

#define WATCHES_PER_PROCESS 2

struct gone {
    uint32_t key;
    uint64_t time_ns;
};

static struct gmd_process *find_in(const struct gmd_map *map, uint64_t key)
{
    struct gmd_process **slot = gmd_map_find(map, key);
    return slot ? *slot : NULL;
}

static void remove_from(struct gmd_map *map, uint64_t key, const struct gmd_process *process)
{
    struct gmd_process **slot = gmd_map_find(map, key);
    if (slot && *slot == process)
        gmd_map_erase(map, slot);
}

struct gmd_process *gmd_processes_find(const struct gmd_daemon *daemon, uint32_t key)
{
    return find_in(&daemon->processes.by_key, key);
}

static void on_end(void *context)
{
    struct gmd_process *process = context;
    if (process->ended_ns)
        return;
    process->ended_ns = gmd_now_ns();
    process->ended_turn = process->daemon->turns.turn;
    TAILQ_INSERT_TAIL(&process->daemon->processes.ending, process, ending_link);
    gmd_turns_hurry(&process->daemon->turns);
    gmd_limits_leave(process);

    /* A forked child may keep the sockets open. */
    struct gmd_client *client;
    TAILQ_FOREACH (client, &process->clients, process_link)
        gmd_channel_finish(&client->channel);
}

static void free_process(struct gmd_process *process)
{
    struct gmd_processes *processes = &process->daemon->processes;
    remove_from(&processes->by_key, process->key, process);
    remove_from(&processes->by_pid, process->pid, process);
    if (process->ended_ns)
        TAILQ_REMOVE(&processes->ending, process, ending_link);
    processes->n_greeted -= process->has_greeted;

    gmd_limits_leave(process);
    gmd_watch_stop(&process->watch);
    gmd_watch_stop(&process->parent_watch);
    gmd_charge_release(&process->charge);
    gmd_gpu_names_deinit(&process->gpu_names);
    free(process);
}

static void apply_end(struct gmd_process *process, bool by_exec)
{
    Gmd__End end = GMD__END__INIT;
    end.by_exec = by_exec;
    Gmd__Event event = GMD__EVENT__INIT;
    event.process = process->key;
    event.body_case = GMD__EVENT__BODY_END;
    event.end = &end;
    /* First, as the model may forget the process at once. */
    gmd_history_note_end(process->daemon->history, process->key);
    gmd_daemon_note(process->daemon, &event);
    gmd_symbolizer_release(process->daemon->symbolizer, process->key);
}

int gmd_process_rekey(struct gmd_process *process)
{
    struct gmd_processes *processes = &process->daemon->processes;
    struct gmd_process **slot = gmd_map_put(&processes->by_key, processes->last_key + 1);
    if (!slot)
        return -ENOMEM;
    *slot = process;

    if (process->key != 0) {
        apply_end(process, true);
        remove_from(&processes->by_key, process->key, process);
    }
    process->key = ++processes->last_key;
    return 0;
}

/* The process is not in the model yet. */
static struct gmd_process *add(struct gmd_daemon *daemon, struct gmd_sighting *sighting)
{
    struct gmd_processes *processes = &daemon->processes;
    struct gmd_process *process = malloc(sizeof(*process));
    if (!process)
        return NULL;
    *process = (struct gmd_process){
        .daemon = daemon, .pid = sighting->pid, .start_ticks = sighting->stat.start_ticks};
    TAILQ_INIT(&process->clients);

    /* One that is long dead does not take its PID back from the process that has it now. */
    const struct gmd_process *other = find_in(&processes->by_pid, process->pid);
    bool takes_pid = process->pid != 0 && (!other || other->ended_ns || !sighting->has_ended);
    struct gmd_process **slot = takes_pid ? gmd_map_put(&processes->by_pid, process->pid) : NULL;
    if (slot)
        *slot = process;
    if ((takes_pid && !slot) || gmd_process_rekey(process) < 0) {
        free_process(process);
        return NULL;
    }

    process->watch = (struct gmd_watch){.pid = process->pid,
                                        .start_ticks = process->start_ticks,
                                        .on_end = on_end,
                                        .context = process};
    if (sighting->has_ended) {
        on_end(process);
    } else if (sighting->pid != 0 || sighting->pidfd >= 0) {
        gmd_watch_start(&process->watch, &processes->watcher, sighting->pidfd);
        sighting->pidfd = -1;
    }
    return process;
}

static struct gmd_process *find_without_pid(const struct gmd_processes *processes, uint32_t uid,
                                            uint64_t instance)
{
    struct gmd_process **slot;
    for (size_t cursor = 0; (slot = gmd_map_next(&processes->by_key, &cursor));) {
        if ((*slot)->pid == 0 && (*slot)->uid == uid && (*slot)->instance == instance)
            return *slot;
    }
    return NULL;
}

static struct gmd_process *find_peer(const struct gmd_processes *processes,
                                     const struct gmd_sighting *peer, uint64_t instance)
{
    if (peer->pid == 0)
        return find_without_pid(processes, peer->uid, instance);

    struct gmd_process *process = find_in(&processes->by_pid, peer->pid);
    if (!process)
        return NULL;
    gmd_watch_check(&process->watch);

    bool started_apart = process->start_ticks && peer->stat.start_ticks &&
                         process->start_ticks != peer->stat.start_ticks;
    if (started_apart) {
        if (!peer->has_ended)
            on_end(process);
        return NULL;
    }
    if (!process->ended_ns)
        return peer->has_ended ? NULL : process;

    /* It may have ended between the two looks. */
    bool has_ended = peer->has_ended || gmd_pid_has_ended(peer->pidfd, peer->pid, 0);
    return has_ended && (!process->has_uid || process->uid == peer->uid) ? process : NULL;
}

static int attach(struct gmd_client *client, struct gmd_sighting *peer, uint64_t instance,
                  struct gmd_error *error)
{
    struct gmd_process *process = find_peer(&client->daemon->processes, peer, instance);
    if (!process || process->charge.amount == 0) {
        struct gmd_charge charge = {.user = client->user, .resource = GMD_RESOURCE_DESCRIPTORS};
        int r = gmd_charge_set(&charge, WATCHES_PER_PROCESS, error);
        if (r < 0)
            return r;
        if (!process)
            process = add(client->daemon, peer);
        if (!process) {
            gmd_charge_release(&charge);
            return GMD_NO_MEMORY(error);
        }
        process->charge = charge;
    }

    gmd_process_describe(process, peer);
    client->process = process;
    TAILQ_INSERT_TAIL(&process->clients, client, process_link);
    if (process->ended_ns)
        gmd_channel_finish(&client->channel);
    return 0;
}

int gmd_processes_attach(struct gmd_client *client, const Gmd__Hello *hello,
                         struct gmd_error *error)
{
    struct gmd_sighting peer = gmd_sight_peer(&client->peer, client->channel.fd, hello->started_ns);
    int r = attach(client, &peer, hello->instance, error);
    gmd_sighting_deinit(&peer);
    return r;
}

void gmd_processes_detach(struct gmd_client *client)
{
    struct gmd_process *process = client->process;
    bool was_first = client == TAILQ_FIRST(&process->clients);
    TAILQ_REMOVE(&process->clients, client, process_link);
    client->process = NULL;

    struct gmd_client *next = TAILQ_FIRST(&process->clients);
    if (next && was_first)
        gmd_channel_resume(&next->channel);

    /* With neither a PID nor a pidfd, the connection is the only sign of life. */
    if (!next && !process->watch.watcher)
        on_end(process);
    gmd_watch_check(&process->watch);
}

uint32_t gmd_processes_key_of_holder(struct gmd_daemon *daemon, uint32_t pid, uint64_t seen_ns)
{
    struct gmd_process *process = find_in(&daemon->processes.by_pid, pid);
    if (process)
        return process->key;
    const struct gone *gone = gmd_map_find(&daemon->processes.gone, pid);
    if (gone && gone->time_ns >= seen_ns)
        return gone->key;

    struct gmd_sighting holder = gmd_sight_pid(pid);
    process = holder.has_ended ? NULL : add(daemon, &holder);
    gmd_sighting_deinit(&holder);
    if (!process)
        return 0;

    struct gmd_error error;
    gmd_process_describe(process, &holder);
    if (gmd_process_identify(process, &error) < 0) {
        free_process(process);
        return 0;
    }
    return process->key;
}

void gmd_processes_reap(struct gmd_daemon *daemon)
{
    struct gmd_processes *processes = &daemon->processes;
    for (struct gmd_process *process = TAILQ_FIRST(&processes->ending), *next; process;
         process = next) {
        next = TAILQ_NEXT(process, ending_link);
        /* One more poll finds the connections that it made just before its end. */
        if (process->ended_turn == daemon->turns.turn) {
            gmd_turns_hurry(&daemon->turns);
        } else if (TAILQ_EMPTY(&process->clients)) {
            struct gone *gone = gmd_map_put(&processes->gone, process->pid);
            if (gone)
                *gone = (struct gone){.key = process->key, .time_ns = gmd_now_ns()};
            apply_end(process, false);
            free_process(process);
        }
    }
}

void gmd_processes_tick(struct gmd_daemon *daemon, uint64_t now_ns)
{
    struct gmd_processes *processes = &daemon->processes;
    gmd_watcher_poll(&processes->watcher);

    /* A pass that takes longer than the timeout is thrown away. */
    struct gone *gone;
    for (size_t cursor = 0; (gone = gmd_map_next(&processes->gone, &cursor));) {
        if (now_ns - gone->time_ns > daemon->config.nvml_timeout_ns) {
            gmd_map_erase(&processes->gone, gone);
            cursor--;
        }
    }
}

int gmd_processes_init(struct gmd_daemon *daemon)
{
    struct gmd_processes *processes = &daemon->processes;
    *processes = (struct gmd_processes){.by_key = GMD_MAP_INIT(struct gmd_process *),
                                        .by_pid = GMD_MAP_INIT(struct gmd_process *),
                                        .gone = GMD_MAP_INIT(struct gone)};
    TAILQ_INIT(&processes->ending);
    gmd_cgroup_read(&processes->own_cgroup, (uint32_t)getpid());
    return gmd_watcher_init(&processes->watcher, daemon->loop);
}

void gmd_processes_close(struct gmd_daemon *daemon)
{
    struct gmd_processes *processes = &daemon->processes;
    struct gmd_process **slot;
    for (size_t cursor = 0; (slot = gmd_map_next(&processes->by_key, &cursor)); cursor--)
        free_process(*slot);

    gmd_map_deinit(&processes->by_key);
    gmd_map_deinit(&processes->by_pid);
    gmd_map_deinit(&processes->gone);
    gmd_watcher_close(&processes->watcher);
}
