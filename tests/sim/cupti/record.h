/* Activity records, and the buffers that hold them. */
#ifndef GMD_SIM_RECORD_H
#define GMD_SIM_RECORD_H

#include "tests/sim/tool.h"

/* Every record takes the same room, which only cuptiActivityGetNextRecord may know. */
union sim_record {
    CUpti_Activity any;
    CUpti_ActivityKernel9 kernel;
    CUpti_ActivityMemcpy5 copy;
    CUpti_ActivityMemset4 set;
};

void sim_record_fill(union sim_record *record, const struct sim_work *work, uint64_t end_ns);

/* Disorders the records and applies the faults that are on. Returns how many are left. */
size_t sim_records_finish(union sim_record *records, size_t n_records);

CUptiResult sim_records_next(uint8_t *buffer, size_t valid_bytes, CUpti_Activity **record);

#endif
