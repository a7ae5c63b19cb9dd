/*
 * What every part of gpumemctl uses: options, messages and JSON answers. Main thread, but that any
 * thread may use message.h.
 */
#ifndef GMD_CLI_BASE_BASE_H
#define GMD_CLI_BASE_BASE_H

#include "cli/base/answer.h"
#include "cli/base/message.h"
#include "cli/base/options.h"

#endif
