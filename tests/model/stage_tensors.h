/* Plays what the injector sends of PyTorch's tensors, on GPU_A. */
#ifndef GMD_TESTS_STAGE_TENSORS_H
#define GMD_TESTS_STAGE_TENSORS_H

#include "tests/model/stage.h"

#define ROLE(NAME) GMD__ROLE__ROLE_##NAME
#define TORCH(...)                                                                                 \
    REPORT(TORCH,                                                                                  \
           .torch = MESSAGE(Torch, torch, .reason = "", .version = "2.11.0", .lines_reason = "",   \
                            .time_ns = stage.now_ns, .lines_ns = stage.now_ns, __VA_ARGS__))
#define TENSORS(TOPIC, ...) QUERY(TOPIC, .space = GMD__SPACE__SPACE_TENSOR, __VA_ARGS__)

/* The one allocation that stands for the small tensors. */
struct small_group {
    uint32_t site;
    uint64_t bytes;
};

/* Starts a process whose tensors are exact. */
struct small_group start_torch(uint32_t key);
void resize(struct small_group *group, uint64_t bytes);

/* Records that are played as one batch. Each takes 50 us, which makes 20,000 a second. */
void queue_record(Gmd__Op op, uint32_t site, uint64_t bytes);
void play_queue(void);

uint32_t tensor_site(Gmd__Role role, uint32_t stack);
uint32_t sample_site(uint32_t stack);
void relabel(uint32_t from_site, uint32_t site, uint64_t bytes, bool at_peak);

#endif
