#include "daemon/core/quota.h"

#include <assert.h>
#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>

#include "common/clock.h"
#include "common/common.h"
#include "common/units.h"
#include "daemon/core/log.h"

#define LOG_PERIOD_NS (5 * GMD_SECOND)
#define LOG_BURST 32
#define MAX_USER_SYMBOL_BYTES (32 * GMD_MIB)
#define MAX_SYMBOL_BYTES (128 * GMD_MIB)

/* Those that gmd_charge_set can give the reason for. */
static const struct {
    const char *unit;
    const char *user_setting;
    const char *total_setting;
} resources[GMD_N_RESOURCES] = {
    [GMD_RESOURCE_CONNECTIONS] = {"connections", "max_user_connections", "max_connections"},
    [GMD_RESOURCE_DESCRIPTORS] = {"descriptors", "max_user_descriptors and RLIMIT_NOFILE",
                                  "RLIMIT_NOFILE"},
    [GMD_RESOURCE_BUFFER_BYTES] = {"bytes of buffers", "max_user_buffer_bytes", "max_buffer_bytes"},
};

void gmd_quotas_init(struct gmd_quotas *quotas, const struct gmd_config *config,
                     uint64_t n_descriptors)
{
    *quotas = (struct gmd_quotas){.users = GMD_MAP_INIT(struct gmd_user *)};
    gmd_quotas_set_limits(quotas, config, n_descriptors);
}

void gmd_quotas_set_limits(struct gmd_quotas *quotas, const struct gmd_config *config,
                           uint64_t n_descriptors)
{
    quotas->user_limit[GMD_RESOURCE_CONNECTIONS] = config->max_user_connections;
    quotas->total_limit[GMD_RESOURCE_CONNECTIONS] = config->max_connections;
    quotas->user_limit[GMD_RESOURCE_DESCRIPTORS] =
        GMD_MIN(config->max_user_descriptors, n_descriptors / 4 * 3);
    quotas->total_limit[GMD_RESOURCE_DESCRIPTORS] = n_descriptors / 8 * 7;
    quotas->user_limit[GMD_RESOURCE_BUFFER_BYTES] = config->max_user_buffer_bytes;
    quotas->total_limit[GMD_RESOURCE_BUFFER_BYTES] = config->max_buffer_bytes;
    quotas->user_limit[GMD_RESOURCE_SYMBOL_BYTES] = MAX_USER_SYMBOL_BYTES;
    quotas->total_limit[GMD_RESOURCE_SYMBOL_BYTES] = MAX_SYMBOL_BYTES;
}

void gmd_quotas_deinit(struct gmd_quotas *quotas)
{
    gmd_quotas_sweep(quotas, UINT64_MAX);
    assert(quotas->users.n_entries == 0);
    gmd_map_deinit(&quotas->users);
}

struct gmd_user *gmd_quotas_user(struct gmd_quotas *quotas, uint32_t uid)
{
    struct gmd_user **slot = gmd_map_put(&quotas->users, (uint64_t)uid + 1);
    if (!slot)
        return NULL;
    if (*slot)
        return *slot;

    *slot = malloc(sizeof(**slot));
    if (!*slot) {
        gmd_map_erase(&quotas->users, slot);
        return NULL;
    }
    **slot = (struct gmd_user){.quotas = quotas, .uid = uid};
    return *slot;
}

static bool is_forgettable(const struct gmd_user *user, uint64_t now_ns)
{
    for (size_t i = 0; i < GMD_N_RESOURCES; i++) {
        if (user->used[i] > 0)
            return false;
    }
    /* Or reconnecting would give a new burst. */
    for (size_t i = 0; i < GMD_N_LOG_TOPICS; i++) {
        if (user->log_rates[i].refilled_ns > now_ns)
            return false;
    }
    return user->nvml_rate.refilled_ns <= now_ns;
}

static void report_left_out(struct gmd_user *user, uint64_t now_ns)
{
    static const char *const topics[] = {"refusals", "out-of-memory reports"};
    for (size_t i = 0; i < GMD_N_LOG_TOPICS; i++) {
        struct gmd_rate *rate = &user->log_rates[i];
        if (rate->refilled_ns <= now_ns && rate->n_refused > 0) {
            gmd_log("%" PRIu64 " more %s of uid %u were not logged", rate->n_refused, topics[i],
                    user->uid);
            rate->n_refused = 0;
        }
    }
}

void gmd_quotas_sweep(struct gmd_quotas *quotas, uint64_t now_ns)
{
    struct gmd_user **slot;
    for (size_t cursor = 0; (slot = gmd_map_next(&quotas->users, &cursor));) {
        struct gmd_user *user = *slot;
        report_left_out(user, now_ns);
        if (is_forgettable(user, now_ns)) {
            free(user);
            gmd_map_erase(&quotas->users, slot);
            cursor--;
        }
    }
}

static bool fits_user(const struct gmd_user *user, enum gmd_resource resource, uint64_t extra)
{
    /* A reload may have put the limit below what is in use. */
    uint64_t limit = user->quotas->user_limit[resource];
    return extra <= limit - GMD_MIN(limit, user->used[resource]);
}

static bool fits_total(const struct gmd_user *user, enum gmd_resource resource, uint64_t extra)
{
    bool is_exempt = user->uid == 0 && resource != GMD_RESOURCE_SYMBOL_BYTES;
    return is_exempt || user->quotas->used[resource] + extra <= user->quotas->total_limit[resource];
}

static int explain_refusal(const struct gmd_user *user, enum gmd_resource resource, uint64_t extra,
                           struct gmd_error *error)
{
    const struct gmd_quotas *quotas = user->quotas;

    assert(resources[resource].unit);
    if (!fits_user(user, resource, extra))
        return GMD_FAIL(error, -EDQUOT,
                        "uid %u has reached its limit of %" PRIu64 " %s in gpumemd (see %s)",
                        user->uid, quotas->user_limit[resource], resources[resource].unit,
                        resources[resource].user_setting);
    return GMD_FAIL(error, -EDQUOT, "gpumemd has reached its limit of %" PRIu64 " %s (see %s)",
                    quotas->total_limit[resource], resources[resource].unit,
                    resources[resource].total_setting);
}

static void set_amount(struct gmd_charge *charge, uint64_t amount)
{
    charge->user->used[charge->resource] += amount - charge->amount;
    charge->user->quotas->used[charge->resource] += amount - charge->amount;
    charge->amount = amount;
}

bool gmd_charge_try_add(struct gmd_charge *charge, uint64_t extra)
{
    if (!fits_user(charge->user, charge->resource, extra) ||
        !fits_total(charge->user, charge->resource, extra)) {
        charge->user->quotas->n_refused[charge->resource]++;
        return false;
    }
    set_amount(charge, charge->amount + extra);
    return true;
}

bool gmd_charge_try_add_spare(struct gmd_charge *charge, uint64_t extra)
{
    const struct gmd_quotas *quotas = charge->user->quotas;
    enum gmd_resource resource = charge->resource;

    if (!fits_user(charge->user, resource, extra + quotas->user_limit[resource] / 2) ||
        quotas->used[resource] + extra > quotas->total_limit[resource] / 2)
        return false;
    set_amount(charge, charge->amount + extra);
    return true;
}

int gmd_charge_set(struct gmd_charge *charge, uint64_t amount, struct gmd_error *error)
{
    if (amount <= charge->amount)
        set_amount(charge, amount);
    else if (!gmd_charge_try_add(charge, amount - charge->amount))
        return explain_refusal(charge->user, charge->resource, amount - charge->amount, error);
    return 0;
}

void gmd_charge_lower(struct gmd_charge *charge, uint64_t amount)
{
    if (charge->amount > amount)
        set_amount(charge, amount);
}

void gmd_charge_release(struct gmd_charge *charge)
{
    gmd_charge_lower(charge, 0);
}

bool gmd_user_may_log(struct gmd_user *user, enum gmd_log_topic topic, uint64_t now_ns)
{
    return gmd_rate_allows(&user->log_rates[topic], LOG_PERIOD_NS, LOG_BURST, now_ns);
}
