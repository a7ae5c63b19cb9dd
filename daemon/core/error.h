/* The daemon words its errors as the model does. */
#ifndef GMD_DAEMON_ERROR_H
#define GMD_DAEMON_ERROR_H

#include "common/error.h"

#define GMD_NO_MEMORY(error) GMD_FAIL(error, -ENOMEM, "gpumemd is out of memory")

#endif
