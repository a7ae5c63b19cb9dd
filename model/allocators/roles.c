#include "model/allocators/roles.h"

void gmd_roles_add(struct gmd_roles *roles, const struct gmd_proc_site *site, uint64_t bytes)
{
    roles->bytes[site->role] += bytes;
    if (gmd_site_has_small_tensors(site))
        roles->small_bytes += bytes;
}

struct gmd_roles gmd_roles_of(const struct gmd_proc *proc, const struct gmd_process_gpu *proc_gpu,
                              bool at_peak)
{
    const struct gmd_space_account *space = &proc_gpu->spaces[GMD__SPACE__SPACE_TENSOR];
    struct gmd_roles roles = {0};

    if (!at_peak && gmd_proc_is_suspended(proc))
        return roles;
    for (size_t i = 0; i < proc->defined.sites.n; i++) {
        const struct gmd_proc_site *site = &proc->defined.sites.items[i];
        if (site->space == space)
            gmd_roles_add(&roles, site,
                          at_peak ? gmd_tally_at_peak(&site->tally, &space->account).bytes
                                  : site->tally.live.bytes);
    }
    return roles;
}

void gmd_write_roles(struct gmd_writer *writer, const char *key, const struct gmd_roles *roles)
{
    if (!roles) {
        gmd_writer_null(writer, key);
        return;
    }
    gmd_writer_open(writer, key, '{');
    for (size_t i = 0; i < GMD_N_ROLES; i++)
        gmd_writer_uint(writer, gmd_role_name(gmd_role_at(i)), roles->bytes[gmd_role_at(i)]);
    gmd_writer_uint(writer, "small_tensor_bytes", roles->small_bytes);
    gmd_writer_close(writer, '}');
}
