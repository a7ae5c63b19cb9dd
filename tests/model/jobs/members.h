/* The members of one job, on the model's stage. */
#ifndef GMD_TESTS_MODEL_JOBS_MEMBERS_H
#define GMD_TESTS_MODEL_JOBS_MEMBERS_H

#include "tests/model/stage.h"

#define ON_A 1U /* Each member's sites. */
#define ON_B 2U

/* An empty run leaves the process on its own. */
void join(uint32_t key, const char *run);
/* A record that was made at time_ns, and comes now. */
void change_at(uint32_t key, uint32_t site, int64_t bytes, uint64_t time_ns);
void change(uint32_t key, int64_t bytes);
void leave(uint32_t key);
void pass(unsigned n_seconds);

/* Of the first job. inexact_reason is a part of it, or NULL for an exact peak. */
void expect_peak(int64_t bytes, const char *inexact_reason);

/* Puts a model that has read the capture in the live one's place. */
void replay(void);

#endif
