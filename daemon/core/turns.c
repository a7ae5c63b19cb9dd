#include "daemon/core/turns.h"

#include "common/clock.h"
#include "common/common.h"

static void on_hurry(uv_idle_t *handle)
{
    (void)handle;
}

/* Timers run before the poll, which would otherwise sleep on. */
static void on_alarm(uv_timer_t *handle)
{
    gmd_turns_hurry(handle->data);
}

static void on_before_poll(uv_prepare_t *handle)
{
    struct gmd_turns *turns = handle->data;
    turns->turn++;
}

static void on_after_poll(uv_check_t *handle)
{
    struct gmd_turns *turns = handle->data;
    uv_idle_stop(&turns->hurry);
    uv_timer_stop(&turns->alarm);
    turns->due_ns = UINT64_MAX;

    turns->work(turns->context);

    if (turns->due_ns != UINT64_MAX) {
        uint64_t now_ns = gmd_now_ns();
        uint64_t left_ns = turns->due_ns > now_ns ? turns->due_ns - now_ns : 0;
        uv_update_time(handle->loop);
        uv_timer_start(&turns->alarm, on_alarm, left_ns / GMD_MS + 1, 0);
    }
}

void gmd_turns_init(struct gmd_turns *turns, uv_loop_t *loop, void (*work)(void *context),
                    void *context)
{
    *turns = (struct gmd_turns){.work = work, .context = context};
    uv_prepare_init(loop, &turns->before_poll);
    uv_check_init(loop, &turns->after_poll);
    uv_idle_init(loop, &turns->hurry);
    uv_timer_init(loop, &turns->alarm);
    turns->before_poll.data = turns->after_poll.data = turns->alarm.data = turns;
    uv_prepare_start(&turns->before_poll, on_before_poll);
    uv_check_start(&turns->after_poll, on_after_poll);
    gmd_turns_hurry(turns);
}

void gmd_turns_close(struct gmd_turns *turns)
{
    uv_close((uv_handle_t *)&turns->before_poll, NULL);
    uv_close((uv_handle_t *)&turns->after_poll, NULL);
    uv_close((uv_handle_t *)&turns->hurry, NULL);
    uv_close((uv_handle_t *)&turns->alarm, NULL);
}

void gmd_turns_hurry(struct gmd_turns *turns)
{
    if (!uv_is_closing((uv_handle_t *)&turns->hurry))
        uv_idle_start(&turns->hurry, on_hurry);
}

bool gmd_turns_is_due(struct gmd_turns *turns, uint64_t deadline_ns)
{
    if (gmd_now_ns() >= deadline_ns)
        return true;
    turns->due_ns = GMD_MIN(turns->due_ns, deadline_ns);
    return false;
}
