#include "injector/throttle/pace.h"

#include "common/clock.h"
#include "common/common.h"

/*
 * Work goes in bursts, since a launch that finds the GPU idle runs less efficiently than one in a
 * full queue. The length of a pause varies, or two jobs could stay in step and always collide.
 */
#define PAUSE_MIN_NS (20 * GMD_MS)
#define PAUSE_SPREAD_NS (20 * GMD_MS)
#define CREDIT_NS (60 * GMD_MS) /* How far back an unused share can be claimed. */
#define CATCH_UP_NS                                                                                \
    GMD_SECOND /* The same after a wait for records, which may have been needless. */
#define DEBT_NS (30 * GMD_SECOND)

#define TRUST 8U
#define GUESS_NS UINT64_C(25000)
#define MAX_GUESS_NS GMD_SECOND
#define MAX_UNMEASURED_NS (10 * GMD_MS)
#define SILENT_RUN_NS (150 * GMD_MS) /* Longer than the time between flushes. */
#define SILENT_WAIT_NS (3 * GMD_MS)
#define SILENCE_NS (5 * GMD_SECOND)
#define PATIENCE_NS (60 * GMD_SECOND) /* For the records of one launch. */
#define OVERTAKEN_NS GMD_SECOND       /* The same for a new graph, once later ones have come. */
#define SWEEP_PERIOD_NS (25 * GMD_MS)
#define RECOUNT_PERIOD 16U
#define MAX_COSTS 16384U
#define MAX_LAUNCHES 65536U

struct cost {
    uint64_t mean_ns;
    uint64_t n_launches;
    uint64_t n_settled;
    uint64_t n_empty;   /* Launches that seem to have had no work. */
    uint32_t n_records; /* Of one launch. */
};

struct launch {
    uint64_t kind;
    uint64_t time_ns; /* Of the launch, and then of its latest record. */
    uint64_t charged_ns;
    uint64_t measured_ns;
    uint32_t n_records;
    bool is_graph;
    bool is_guess;
    bool is_recounted;
    bool may_be_empty; /* Its like were, so its silence says nothing of the queue. */
    bool is_written_off;
    bool is_cold; /* The first after a pause. */
};

static uint64_t launch_key(uint32_t id)
{
    return (uint64_t)id + 1;
}

static bool is_limited(const struct gmd_pace *pace)
{
    return pace->share < GMD_PACE_WHOLE;
}

static void blend(uint64_t *mean, uint64_t sample, uint64_t weight)
{
    *mean = *mean ? ((weight - 1) * *mean + sample) / weight : sample;
}

void gmd_pace_init(struct gmd_pace *pace)
{
    *pace = (struct gmd_pace){.share = GMD_PACE_WHOLE,
                              .costs = GMD_MAP_INIT(struct cost),
                              .launches = GMD_MAP_INIT(struct launch),
                              .has_records = true};
    gmd_meter_init(&pace->meter);
}

void gmd_pace_deinit(struct gmd_pace *pace)
{
    gmd_map_deinit(&pace->costs);
    gmd_map_deinit(&pace->launches);
    gmd_meter_deinit(&pace->meter);
}

void gmd_pace_set_share(struct gmd_pace *pace, uint32_t share, uint64_t now_ns)
{
    if (share == 0 || share > GMD_PACE_WHOLE)
        share = GMD_PACE_WHOLE;
    if (share == pace->share)
        return;

    if (!is_limited(pace) || share == GMD_PACE_WHOLE) {
        gmd_map_deinit(&pace->launches);
        pace->paid_ns = pace->since_ns = pace->random = now_ns;
        pace->pause_ns = 0;
        pace->blind_ns = UINT64_MAX;
    } else if (pace->paid_ns > now_ns) {
        uint64_t debt_ns = (pace->paid_ns - now_ns) * pace->share / share;
        pace->paid_ns = now_ns + GMD_MIN(debt_ns, DEBT_NS);
    }
    pace->share = share;
}

/* Changes a charge from one amount of GPU time to another. */
static void enter(struct gmd_pace *pace, uint64_t from_ns, uint64_t to_ns, uint64_t now_ns)
{
    to_ns = GMD_MIN(to_ns, DEBT_NS);
    uint64_t paid_ns = pace->paid_ns + to_ns * GMD_PACE_WHOLE / pace->share;
    paid_ns -= GMD_MIN(paid_ns, from_ns * GMD_PACE_WHOLE / pace->share);
    pace->paid_ns = GMD_MIN(paid_ns, now_ns + DEBT_NS);
    pace->charged_total_ns += to_ns - from_ns;
}

/* True if no records can be expected, so that estimates will stand. */
static bool is_blind(const struct gmd_pace *pace, uint64_t now_ns)
{
    return !pace->has_records || now_ns >= pace->blind_ns;
}

/*
 * CUPTI keeps its records while any work is unfinished, so a long silence means that the GPU was
 * busier than estimated. The queue is left to drain, but not for ever: a kernel may be waiting
 * for one that is yet to be launched.
 */
static bool must_wait_for_records(const struct gmd_pace *pace, uint64_t now_ns)
{
    if (pace->blind_ns == UINT64_MAX || is_blind(pace, now_ns))
        return false;
    uint64_t silent_ns = now_ns + SILENCE_NS - pace->blind_ns;
    return silent_ns % (SILENT_RUN_NS + CATCH_UP_NS) > SILENT_RUN_NS;
}

uint64_t gmd_pace_wait_ns(struct gmd_pace *pace, uint64_t now_ns)
{
    if (!is_limited(pace))
        return 0;
    if (pace->pause_ns == 0 && pace->paid_ns > now_ns) {
        pace->random = gmd_hash(&now_ns, sizeof(now_ns), pace->random);
        pace->pause_ns = PAUSE_MIN_NS + pace->random % PAUSE_SPREAD_NS;
        pace->held_ns = now_ns;
    }
    /* The debt can grow in a pause, as nothing holds another thread's copies. */
    uint64_t end_ns = pace->paid_ns;
    if (pace->pause_ns > 0)
        end_ns = GMD_MIN(end_ns, pace->held_ns + DEBT_NS) + pace->pause_ns;
    if (end_ns > now_ns)
        return end_ns - now_ns;
    if (!must_wait_for_records(pace, now_ns))
        return 0;
    pace->catch_up_ns = now_ns + CATCH_UP_NS;
    return SILENT_WAIT_NS;
}

static struct cost *find_cost(struct gmd_pace *pace, uint64_t kind)
{
    if (pace->costs.n_entries >= MAX_COSTS && !gmd_map_find(&pace->costs, kind))
        gmd_map_deinit(&pace->costs);
    return gmd_map_put(&pace->costs, kind);
}

/* A kind is trusted with a few times as many launches as have been measured. */
static uint64_t count_untrusted(const struct cost *cost)
{
    uint64_t n_trusted = (cost->n_settled ? cost->n_settled : cost->n_empty) * TRUST;
    return cost->n_launches > n_trusted ? cost->n_launches - n_trusted : 0;
}

static void estimate(struct gmd_pace *pace, struct launch *launch, uint64_t now_ns)
{
    struct cost *cost = find_cost(pace, launch->kind);
    bool is_known = cost && cost->n_settled > 0;

    if (is_known)
        launch->charged_ns = cost->mean_ns;
    launch->may_be_empty = cost && !is_known && cost->n_empty > 0;
    if (cost && !is_blind(pace, now_ns)) {
        launch->is_recounted = ++cost->n_launches % RECOUNT_PERIOD == 0;
        uint64_t n_untrusted = count_untrusted(cost);
        if (n_untrusted == 0)
            return;
        /* Doubling, so that only a few more go out before these are measured. */
        uint64_t guess_ns = GMD_MIN(GUESS_NS << GMD_MIN(n_untrusted, 20U), MAX_GUESS_NS);
        launch->charged_ns = GMD_MAX(guess_ns, is_known ? cost->mean_ns : pace->new_cost_ns);
        launch->is_guess = true;
    } else if (!is_known && pace->mean_cost_ns > 0) {
        launch->charged_ns = pace->mean_cost_ns;
    } else if (!is_known && !launch->is_cold) {
        /* Nothing was ever measured, and all that can be rationed is the time spent launching. */
        launch->charged_ns = GMD_MIN(now_ns - pace->last_launch_ns, MAX_UNMEASURED_NS);
    }
}

bool gmd_pace_launch(struct gmd_pace *pace, const struct gmd_pace_launch *request, uint64_t now_ns)
{
    if (!is_limited(pace))
        return false;

    struct launch launch = {.kind = request->kind,
                            .time_ns = now_ns,
                            .is_graph = request->is_graph,
                            .is_cold = pace->pause_ns > 0};
    estimate(pace, &launch, now_ns);
    uint64_t credit_ns = now_ns < pace->catch_up_ns ? CATCH_UP_NS : CREDIT_NS;
    if (pace->paid_ns + credit_ns < now_ns)
        pace->paid_ns = now_ns - credit_ns;
    enter(pace, 0, launch.charged_ns, now_ns);
    pace->pause_ns = 0;
    pace->last_launch_ns = now_ns;
    if (!launch.may_be_empty)
        pace->blind_ns = GMD_MIN(pace->blind_ns, now_ns + SILENCE_NS);

    bool is_awaited = pace->has_records && pace->launches.n_entries < MAX_LAUNCHES;
    struct launch *kept = is_awaited ? gmd_map_put(&pace->launches, launch_key(request->id)) : NULL;
    if (kept)
        *kept = launch;
    return kept && launch.is_cold;
}

void gmd_pace_submitted(struct gmd_pace *pace, uint32_t id, uint64_t now_ns)
{
    struct launch *launch = gmd_map_find(&pace->launches, launch_key(id));
    if (launch)
        launch->time_ns = now_ns;
}

void gmd_pace_cancel(struct gmd_pace *pace, uint32_t id, uint64_t now_ns)
{
    struct launch *launch = gmd_map_find(&pace->launches, launch_key(id));
    if (launch) {
        enter(pace, launch->charged_ns, 0, now_ns);
        gmd_map_erase(&pace->launches, launch);
    }
}

static void settle(struct gmd_pace *pace, struct launch *launch, uint64_t now_ns)
{
    struct cost *cost = find_cost(pace, launch->kind);
    if (cost) {
        if (cost->n_settled++ == 0)
            blend(&pace->new_cost_ns, launch->measured_ns, 8);
        blend(&cost->mean_ns, GMD_MAX(launch->measured_ns, 1),
              GMD_MIN(cost->n_settled, launch->is_graph ? 8U : 16U));
        cost->n_records = launch->n_records;
    }
    blend(&pace->mean_cost_ns, launch->measured_ns, 256);
    enter(pace, launch->charged_ns, launch->measured_ns, now_ns);
    gmd_map_erase(&pace->launches, launch);
}

/* For a launch that will not be measured. An estimate stands, but a guess was too high to keep. */
static void give_up(struct gmd_pace *pace, struct launch *launch, uint64_t now_ns)
{
    if (launch->is_guess) {
        const struct cost *cost = gmd_map_find(&pace->costs, launch->kind);
        uint64_t cost_ns = cost && cost->n_settled > 0 ? cost->mean_ns : pace->mean_cost_ns;
        enter(pace, launch->charged_ns, cost_ns, now_ns);
    }
    gmd_map_erase(&pace->launches, launch);
}

void gmd_pace_record(struct gmd_pace *pace, const struct gmd_gpu_work *work, uint64_t now_ns)
{
    if (!is_limited(pace))
        return;

    struct launch *launch = gmd_map_find(&pace->launches, launch_key(work->launch));
    if (work->end_ns == 0 && launch && launch->n_records == 0) {
        pace->blind_ns = now_ns;
        give_up(pace, launch, now_ns);
    }
    if (work->end_ns == 0 || (!launch && work->start_ns < pace->since_ns))
        return;

    uint64_t charge_ns = gmd_meter_add(&pace->meter, work, now_ns);
    if (!launch) {
        enter(pace, 0, charge_ns, now_ns);
        return;
    }

    pace->blind_ns = UINT64_MAX;
    if (launch->n_records == 0)
        pace->last_measured_ns = GMD_MAX(pace->last_measured_ns, launch->time_ns);
    if (launch->is_cold && launch->n_records == 0)
        gmd_meter_note_cold_start(&pace->meter, launch->time_ns, work->start_ns);
    launch->n_records++;
    launch->measured_ns += charge_ns;
    launch->time_ns = now_ns;

    /* Nothing marks a graph's last record. It has as many as the last time, or they stop coming. */
    const struct cost *cost = gmd_map_find(&pace->costs, launch->kind);
    if (!launch->is_graph ||
        (!launch->is_recounted && cost && cost->n_records == launch->n_records))
        settle(pace, launch, now_ns);
}

/*
 * A graph with no kernel or copy leaves no record, and its guesses would double for ever. It could
 * also be slow, so those are still awaited. Returns true if the launch can be forgotten.
 */
static bool write_off_if_empty(struct gmd_pace *pace, struct launch *launch, uint64_t now_ns)
{
    if (!launch->is_graph || launch->is_written_off || launch->n_records > 0 ||
        launch->time_ns > pace->last_measured_ns || now_ns - launch->time_ns < OVERTAKEN_NS)
        return false;
    struct cost *cost = gmd_map_find(&pace->costs, launch->kind);
    if (!cost || cost->n_settled > 0)
        return false;

    bool was_guess = launch->is_guess;
    cost->n_empty++;
    enter(pace, launch->charged_ns, 0, now_ns);
    launch->charged_ns = 0;
    launch->is_guess = false;
    launch->is_written_off = true;
    return !was_guess;
}

static void sweep(struct gmd_pace *pace, bool gives_up_all, uint64_t now_ns)
{
    struct launch *launch;

    for (size_t cursor = 0; (launch = gmd_map_next(&pace->launches, &cursor));) {
        uint64_t age_ns = now_ns - launch->time_ns;
        if (launch->n_records > 0 && age_ns >= SWEEP_PERIOD_NS)
            settle(pace, launch, now_ns);
        else if (gives_up_all || age_ns >= PATIENCE_NS || write_off_if_empty(pace, launch, now_ns))
            give_up(pace, launch, now_ns);
        else
            continue;
        cursor--;
    }
}

void gmd_pace_tick(struct gmd_pace *pace, bool has_records, uint64_t now_ns)
{
    gmd_meter_judge(&pace->meter, now_ns);
    if (!has_records)
        pace->blind_ns = UINT64_MAX;
    pace->has_records = has_records;
    if (!has_records || now_ns >= pace->sweep_ns) {
        sweep(pace, !has_records, now_ns);
        pace->sweep_ns = now_ns + SWEEP_PERIOD_NS;
    }
}
