#include "tests/model/jobs/members.h"

void join(uint32_t key, const char *run)
{
    identify(key, "app");
    Gmd__Hello message = hello();
    message.run = (char *)run;
    play(REPORT(HELLO, .hello = &message));
    define_gpus();
    define_site(1, GMD__KIND__KIND_ALLOCATION, 0);
    define_site(2, GMD__KIND__KIND_ALLOCATION, 0);
}

void change_at(uint32_t key, uint32_t site, int64_t bytes, uint64_t time_ns)
{
    uint64_t size = (uint64_t)(bytes < 0 ? -bytes : bytes);
    uint32_t op = bytes < 0 ? GMD__OP__OP_FREE : GMD__OP__OP_ALLOCATE;

    stage.key = key;
    play(REPORT(MEMORY,
                .memory = MESSAGE(MemoryBatch, memory_batch, .base_ns = time_ns, .n_delta_ns = 1,
                                  .delta_ns = &(uint64_t){0}, .n_op = 1, .op = &op, .n_site = 1,
                                  .site = &site, .n_bytes = 1, .bytes = &size, .n_address_delta = 1,
                                  .address_delta = &(int64_t){0})));
}

void change(uint32_t key, int64_t bytes)
{
    change_at(key, ON_A, bytes, stage.now_ns);
}

void leave(uint32_t key)
{
    stage.key = key;
    goodbye(0);
    end();
}

void pass(unsigned n_seconds)
{
    while (n_seconds-- > 0)
        gmd_model_expire(stage.model, stage.now_ns += GMD_SECOND);
}

void expect_peak(int64_t bytes, const char *inexact_reason)
{
    ask(QUERY(JOBS, .all = true));
    assert_int_equal(number("/jobs/0/peak_allocated_bytes"), bytes);
    assert_int_equal(flag("/jobs/0/peak_exact"), !inexact_reason);
    if (inexact_reason && !strstr(text("/jobs/0/inexact_reason"), inexact_reason))
        fail_msg("%s", text("/jobs/0/inexact_reason"));
}

void replay(void)
{
    struct gmd_model_options options = gmd_model_file_options();

    stage.key = 0;
    play(EVENT(TRAILER, .trailer = MESSAGE(Trailer, trailer, .error = "")));
    gmd_model_free(stage.model);
    assert_int_equal(gmd_model_new(&stage.model, &options), 0);
    assert_int_equal(load(stage.model, stage.capture.data, stage.capture.size_bytes), 0);
    stage.skips_round_trip = true;
}
