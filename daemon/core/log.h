/* Lines on standard error, which is the journal under systemd. Loop thread only. */
#ifndef GMD_DAEMON_CORE_LOG_H
#define GMD_DAEMON_CORE_LOG_H

/* Spells control characters out, and drops the line rather than wait for a reader. */
__attribute__((format(printf, 1, 2))) void gmd_log(const char *format, ...);

#endif
