/*
 * Plays events to a model on a simulated clock, and reads its answers. Each test ends with two
 * checks for free: a dump answers as the live model does, and all memory is given back.
 */
#ifndef GMD_TESTS_STAGE_H
#define GMD_TESTS_STAGE_H

#include <errno.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include <cmocka.h>
#include <json.h>

#include "common/clock.h"
#include "common/common.h"
#include "common/units.h"
#include "model/ask.h"
#include "model/feed.h"
#include "model/walk.h"

#define UNUSED __attribute__((unused))
#define MIB ((int64_t)GMD_MIB)
#define GIB ((int64_t)GMD_GIB)
#define OWNER 1000U
#define PID_BASE 100U                                    /* A process's PID is this plus its key. */
#define UNIX_SECONDS 1700000000U                         /* More than the simulated clock. */
#define GPU_A "GPU-aaaaaaaa-0000-0000-0000-000000000000" /* Id 1, and index 1 for NVML. */
#define GPU_B "GPU-bbbbbbbb-0000-0000-0000-000000000000" /* Id 2, and index 0. */

struct stage {
    struct gmd_model *model;
    struct gmd_viewer viewer;
    uint64_t now_ns;
    uint32_t key; /* The process that events are about. */
    uint32_t uid; /* Of processes that start from now on. */
    uint32_t n_texts, n_modules, n_stacks, n_sites, n_works;
    int utilization_percent;
    bool records; /* Keep every event in capture. */
    bool skips_round_trip;
    struct gmd_buffer capture;
    struct gmd_buffer last_reading;
    struct gmd_error error;
    struct gmd_buffer text; /* The last answer. */
    json_object *answer;
};

extern struct stage stage;

int stage_setup(void **state);
int stage_teardown(void **state);
#define STAGED(test) cmocka_unit_test_setup_teardown(test, stage_setup, stage_teardown)

/* Starts over with an empty model. */
void restart(struct gmd_model_options options);
void begin_source(const char *host);
void check_round_trip(void);
uint64_t random_below(uint64_t *seed, uint64_t bound);

/* MESSAGE(Goodbye, goodbye, .exit_status = 1) points to a message. Texts must all be given. */
#define MESSAGE(Type, name, ...)                                                                   \
    (&(Gmd__##Type){.base = {&gmd__##name##__descriptor, 0, NULL}, __VA_ARGS__})
#define EVENT(BODY, ...) MESSAGE(Event, event, .body_case = GMD__EVENT__BODY_##BODY, __VA_ARGS__)
#define REPORT(BODY, ...)                                                                          \
    EVENT(REPORT,                                                                                  \
          .report = MESSAGE(Report, report, .body_case = GMD__REPORT__BODY_##BODY, __VA_ARGS__))
#define DEFINITION(BODY, ...)                                                                      \
    REPORT(DEFINITION,                                                                             \
           .definition = MESSAGE(Definition, definition,                                           \
                                 .body_case = GMD__DEFINITION__BODY_##BODY, __VA_ARGS__))
#define STATUS(...)                                                                                \
    REPORT(STATUS,                                                                                 \
           .status = MESSAGE(Status, status, .kernels_incomplete_reason = "",                      \
                             .ledger_incomplete_reason = "", .hooks_reason = "",                   \
                             .launches_incomplete_reason = "", .cupti_problem = "", __VA_ARGS__))

/* Each event takes a microsecond. */
int try_event(Gmd__Event *event);
void play(Gmd__Event *event);

void identify(uint32_t key, const char *command);
Gmd__Hello hello(void);
/* Identity, Hello, both GPUs, and a Status that says that kernel records are on. */
void start(uint32_t key);
void define_gpus(void);
void disconnect(void);
void goodbye(int exit_status);
void end(void);

/*
 * Frames go innermost first, and end with NULL. Each is MODULE|FUNCTION|FILE|LINE, where the later
 * fields may be left out; the module "py" makes a Python frame.
 */
uint32_t define_stack(const char *const *frames);
#define STACK(...) define_stack((const char *const[]){__VA_ARGS__, NULL})
uint32_t define_site(uint32_t gpu, Gmd__Kind kind, uint32_t stack);
/* A site for cuMemAlloc on GPU_A, whose group is named "FUNCTION (app.c:1)". */
uint32_t site_in(const char *function);
uint32_t define_work(Gmd__WorkType type, uint32_t gpu, const char *name, uint32_t local_bytes);

int try_record(Gmd__Op op, uint32_t site, uint64_t bytes);
void allocate(uint32_t site, uint64_t bytes);
void release(uint32_t site, uint64_t bytes);
void launch(uint32_t work, uint64_t duration_ns);
/* Of a process with one allocation at one site on GPU_A. */
int try_snapshot(uint32_t site, uint64_t bytes, uint64_t peak_bytes, uint64_t peak_ns);

/* Of GPU_A: a context of 500 MiB made at stack, and the allocations. */
Gmd__GpuSample gpu_sample(uint64_t allocations_bytes, uint32_t stack);
void send_sample(Gmd__GpuSample sample, uint64_t steady_since_ns);

struct held {
    uint32_t key; /* 0 ends the list. */
    int64_t bytes;
};
/* NVML shows both GPUs, with these holders on GPU_A. */
void read_nvml(const struct held *holders);
#define NVML(...) read_nvml((const struct held[]){__VA_ARGS__, {0}})

#define QUERY(TOPIC, ...) MESSAGE(Query, query, .topic = GMD__TOPIC__TOPIC_##TOPIC, __VA_ARGS__)
Gmd__Selector *by_pid(uint32_t pid);
int try_ask(const Gmd__Query *query);
void ask(const Gmd__Query *query);
/* Parses stage.text, strictly. */
void take_answer(void);
/* As try_ask, for the time since the mark. After success the answer is parsed. */
int try_ask_since(const struct gmd_kernel_mark *mark);

/* Values of the last answer by JSON pointer. They must exist and have the right type. */
json_object *at(const char *pointer);
int64_t number(const char *pointer);
double seconds(const char *pointer);
const char *text(const char *pointer);
bool flag(const char *pointer);
size_t length(const char *pointer);

/* Feeds a capture whole, and returns what feeding or finishing returned. */
int load(struct gmd_model *model, const uint8_t *data, size_t size_bytes);

#endif
