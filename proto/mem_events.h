/* What our export adds to kokkos-tools' .mem_events format, for our own reader. */
#ifndef GMD_PROTO_MEM_EVENTS_H
#define GMD_PROTO_MEM_EVENTS_H

/* A comment that is the first, a name in the file, the second, and the name as the job gave it. */
#define GMD_MEM_EVENTS_ALIAS "# name "
#define GMD_MEM_EVENTS_ALIAS_OF " {is} "

#endif
