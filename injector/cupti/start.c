#include "injector/cupti/start.h"

#include <stdatomic.h>

#include "injector/cupti/proton.h"

static gmd_callback_fn *our_callback;
static _Atomic bool is_started;

void gmd_cupti_prepare(gmd_callback_fn *ours)
{
    our_callback = ours;
}

const char *gmd_cupti_start(void)
{
    if (is_started)
        return NULL;

    const char *refusal = gmd_cupti_init();
    if (!refusal)
        refusal = gmd_share_subscribe(our_callback);
    if (refusal)
        return refusal;
    gmd_proton_invite();
    is_started = true;
    return NULL;
}

bool gmd_cupti_is_started(void)
{
    return is_started;
}
