/* The names of nvprof's that nothing measures today. */
#ifndef GMD_COUNTERS_METRICS_RETIRED_H
#define GMD_COUNTERS_METRICS_RETIRED_H

/* Returns words that start with the nearest metric's name, or NULL if name is none of them. */
const char *gmd_retired_nearest(const char *name);

#endif
