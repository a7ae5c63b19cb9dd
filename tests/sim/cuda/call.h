/* How an entry point of the simulated driver is defined, and the lock that they all share. */
#ifndef GMD_SIM_CALL_H
#define GMD_SIM_CALL_H

#include "slots.h"
#include "tests/sim/tool.h"

struct sim_call {
    CUpti_CallbackId id;
    CUpti_CallbackData data;
    uint64_t correlation_data;
    bool traced;
    bool ignores_changes; /* That the entry callback makes to the arguments. */
    int saved_errno;
    CUresult result;
};

/* Raises the entry callback and takes the lock. False if the driver is not usable. */
bool sim_call_enter(struct sim_call *call, CUpti_CallbackId id, const char *name, void *params);
/* Drops the lock and raises the exit callback, which may change the result. */
CUresult sim_call_exit(struct sim_call *call);

/* Exports `name` as another door to the body of `base`, as the _ptsz entry points are. */
#define SIM_TWIN(name, base, signature, ...)                                                       \
    static CUresult body_##name signature                                                          \
    {                                                                                              \
        base##_params params = {__VA_ARGS__};                                                      \
        const base##_params given = params;                                                        \
        struct sim_call call;                                                                      \
        if (sim_call_enter(&call, CUPTI_DRIVER_TRACE_CBID_##name, #name, &params))                 \
            call.result = run_##base(call.ignores_changes ? &given : &params);                     \
        return sim_call_exit(&call);                                                               \
    }                                                                                              \
    SIM_EXPORT CUresult name signature;                                                            \
    SIM_STUB(name, CUPTI_DRIVER_TRACE_CBID_##name, body_##name, signature)                         \
    __attribute__((constructor)) static void add_##name(void)                                      \
    {                                                                                              \
        sim_slots_add(CUPTI_DRIVER_TRACE_CBID_##name, #name, (void *)(name), (void *)body_##name); \
    }

/*
 * Exports `name`; the body follows. It runs under the lock and reads its arguments through `p`,
 * the same struct that the entry callback saw and may have changed.
 */
#define SIM_API(name, signature, ...)                                                              \
    static CUresult run_##name(const name##_params *p);                                            \
    SIM_TWIN(name, name, signature, __VA_ARGS__)                                                   \
    static CUresult run_##name(__attribute__((unused)) const name##_params *p)

/* Returns from the calling function unless the step succeeds. */
#define SIM_TRY(step)                                                                              \
    do {                                                                                           \
        CUresult step_result = (step);                                                             \
        if (step_result != CUDA_SUCCESS)                                                           \
            return step_result;                                                                    \
    } while (0)

#define SIM_REQUIRE(condition) SIM_TRY((condition) ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE)

void sim_call_set_ready(void);
void sim_lock(void);
void sim_unlock(void);

/* Lets other calls through for as long as the fault is on. */
void sim_hang_unlocked(const char *fault);

/* Brackets a change to contexts or modules, which drops the lock midway to raise callbacks. */
void sim_change_begin(void);
void sim_change_end(void);

/* These two drop the lock while the tool runs. */
void sim_raise_resource(CUpti_CallbackIdResource id, CUcontext context, void *descriptor);
void sim_record_work(struct sim_work *work);

bool sim_tool_is_subscribed(void);
bool sim_tool_records(CUpti_ActivityKind kind);

#endif
