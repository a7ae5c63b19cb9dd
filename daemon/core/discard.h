/*
 * Closes what came from a client without ever waiting. The last close of a socket may linger, and
 * a file's may wait for its file system, for as long as the client likes.
 */
#ifndef GMD_DAEMON_CORE_DISCARD_H
#define GMD_DAEMON_CORE_DISCARD_H

/* For a descriptor that a client passed. */
void gmd_discard(int fd);

/* For a client's connection, whose unread bytes may carry such descriptors. */
void gmd_discard_connection(int fd);

#endif
