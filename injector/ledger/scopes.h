/*
 * The regions that the calling thread has open. Opening one only copies its name; it gets an id,
 * and is heard of outside the thread, when something is allocated or launched in it. So all but
 * gmd_scopes_place work in any process, traced or not, and leave errno alone.
 */
#ifndef GMD_INJECTOR_LEDGER_SCOPES_H
#define GMD_INJECTOR_LEDGER_SCOPES_H

#include "injector/ledger/places.h"

/* Each domain has its own pushes and pops. A thread's path holds them all, in order of opening. */
enum {
    GMD_DOMAIN_NVTX,
    GMD_DOMAIN_KOKKOS,
    GMD_DOMAIN_KERNEL_LABEL, /* Not a region: the label of the Kokkos kernel being dispatched. */
    GMD_DOMAIN_FIRST_NAMED,
    GMD_N_DOMAINS = 128,
};

struct gmd_scope_name {
    unsigned domain;
    const char *domain_name; /* Or NULL. */
    const char *name;        /* Or NULL. */
};

/* Both return the scope's depth in its domain, from 0; or -1. */
int gmd_scopes_push(const struct gmd_scope_name *name);
int gmd_scopes_pop(unsigned domain);

/* A region that covers the thread that starts it, until any thread ends it. Ids are never 0. */
uint64_t gmd_scopes_start(const struct gmd_scope_name *name);
void gmd_scopes_end(uint64_t id);

/* False while no thread has ever opened one. */
bool gmd_scopes_are_used(void);

/* Where the thread is now. Only in a traced process. The ledger's lock may be held. */
struct gmd_place gmd_scopes_place(void);
/* The same without the label, which then gets no id. */
uint16_t gmd_scopes_region(void);

/* In the child of a fork. */
void gmd_scopes_forget_thread_id(void);

#endif
