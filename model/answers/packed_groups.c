#include "model/answers/packed_groups.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "common/common.h"

/* Three lists, written side by side. */
struct packing {
    struct gmd_writer frames, templates, rows;
    struct gmd_map template_numbers; /* Of uint32_t: an index plus 1, by the hash of the text. */
    uint32_t *frame_numbers;         /* The same, by the frame's own number. */
    size_t n_frame_numbers;
    uint32_t n_frames;
};

static uint32_t add_frame(struct packing *packing, const struct gmd_shown_frame *frame)
{
    size_t n_known = packing->n_frame_numbers;

    if (frame->number >= n_known) {
        if (gmd_array_reserve(&packing->frame_numbers, &packing->n_frame_numbers,
                              (size_t)frame->number + 1, sizeof(uint32_t)) < 0) {
            packing->frames.error = -ENOMEM;
            return 0;
        }
        memset(packing->frame_numbers + n_known, 0,
               (packing->n_frame_numbers - n_known) * sizeof(uint32_t));
    }
    if (!packing->frame_numbers[frame->number]) {
        packing->frame_numbers[frame->number] = ++packing->n_frames;
        gmd_write_frame(&packing->frames, frame);
    }
    return packing->frame_numbers[frame->number] - 1;
}

/* The group is written, and taken back if an equal one is there. */
static uint32_t add_template(struct packing *packing, struct gmd_shown_group shown,
                             enum gmd_group_extra extra)
{
    struct gmd_writer *list = &packing->templates;
    size_t end = list->out->size_bytes;
    size_t first = end + list->needs_comma;

    shown.sums.amount = (struct gmd_amount){0};
    shown.sums.reclaimed_bytes = shown.sums.bytes_per_second = 0;
    shown.stack.n_frames = 0;
    gmd_write_group(list, &shown, extra);
    if (list->error)
        return 0;

    uint64_t hash = gmd_hash(list->out->data + first, list->out->size_bytes - first, 0);
    uint32_t *number = gmd_map_put(&packing->template_numbers, hash);
    if (!number) {
        list->error = -ENOMEM;
        return 0;
    }
    if (*number)
        list->out->size_bytes = end;
    else
        *number = (uint32_t)packing->template_numbers.n_entries;
    return *number - 1;
}

static void add_row(struct packing *packing, const struct gmd_shown_group *shown,
                    enum gmd_group_extra extra)
{
    struct gmd_writer *rows = &packing->rows;

    gmd_writer_uint(rows, NULL, add_template(packing, *shown, extra));
    gmd_writer_uint(rows, NULL, shown->sums.amount.bytes);
    gmd_writer_uint(rows, NULL, shown->sums.amount.count);
    gmd_writer_uint(rows, NULL, shown->sums.reclaimed_bytes);
    gmd_writer_uint(rows, NULL, shown->sums.bytes_per_second);
    gmd_writer_uint(rows, NULL, shown->stack.n_frames);
    for (size_t i = 0; i < shown->stack.n_frames; i++)
        gmd_writer_uint(rows, NULL, add_frame(packing, &shown->stack.frames[i]));
}

/* brackets are the two characters to put around it. Frees the list's text. */
static void move_list(struct gmd_writer *writer, const char *key, const char *brackets,
                      struct gmd_writer *list)
{
    if (!writer->error)
        writer->error = list->error;
    gmd_writer_open(writer, key, brackets[0]);
    if (list->out->size_bytes > 0)
        gmd_writer_splice(writer, list->out);
    gmd_writer_close(writer, brackets[1]);
    gmd_buffer_deinit(list->out);
}

static void write_packed(struct gmd_writer *writer, struct gmd_site_groups *groups, size_t n_groups,
                         enum gmd_group_extra extra)
{
    struct gmd_buffer texts[3] = {0};
    struct packing packing = {.frames = {.out = &texts[0], .max_bytes = writer->max_bytes},
                              .templates = {.out = &texts[1], .max_bytes = writer->max_bytes},
                              .rows = {.out = &texts[2], .max_bytes = writer->max_bytes},

                              .template_numbers = GMD_MAP_INIT(uint32_t)};
    char name[GMD_PLACE_NAME_BYTES];
    struct gmd_shown_group shown;

    for (size_t i = 0; !writer->error && i < n_groups; i++) {
        if (gmd_site_groups_show(groups, i, name, &shown) < 0)
            writer->error = -ENOMEM;
        else
            add_row(&packing, &shown, extra);
    }
    gmd_writer_open(writer, "packed_groups", '{');
    move_list(writer, "frames", "[]", &packing.frames);
    move_list(writer, "templates", "[]", &packing.templates);
    /* A text, so that the reader makes no object of each of a million numbers. */
    move_list(writer, "rows", "\"\"", &packing.rows);
    gmd_writer_close(writer, '}');
    free(packing.frame_numbers);
    gmd_map_deinit(&packing.template_numbers);
}

void gmd_write_asked_groups(const struct gmd_question *question, struct gmd_site_groups *groups,
                            enum gmd_group_extra extra)
{
    const Gmd__Query *query = question->query;
    struct gmd_writer *writer = question->writer;
    size_t n_groups = groups->groups.n;
    size_t n_kept = query->max_groups ? GMD_MIN(n_groups, query->max_groups) : n_groups;

    if (query->packed_groups)
        write_packed(writer, groups, n_kept, extra);
    else
        gmd_write_groups(writer, "groups", groups, n_kept, extra);
    if (!query->max_groups)
        return;

    struct gmd_amount omitted = {0};
    bool is_counted = true;
    for (size_t i = n_kept; i < n_groups; i++) {
        omitted.bytes = gmd_add_saturating(omitted.bytes, groups->groups.items[i].amount.bytes);
        omitted.count = gmd_add_saturating(omitted.count, groups->groups.items[i].amount.count);
        is_counted &= !groups->groups.items[i].is_uncounted;
    }
    gmd_writer_uint(writer, "n_omitted", n_groups - n_kept);
    gmd_writer_uint(writer, "omitted_bytes", omitted.bytes);
    gmd_writer_known(writer, "omitted_count", is_counted, omitted.count);
}
