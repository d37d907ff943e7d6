#include "heads/stated.h"

#include "heads/planes.h"
#include "heads/rows.h"

/* Boxes come out in fractions of the network's input. */
static void read_darknet(besra_builder *b, const besra_hints *hints, besra_head *head) {
    const int64_t input_size[] = {hints->width, hints->height};
    *head = *hints->darknet;
    head->levels = BESRA_BUILD_NEW(b, besra_head_level, head->level_count);
    for (int i = 0; i < head->level_count; i++) {
        besra_head_level *level = &head->levels[i];
        besra_value *map = hints->outputs[i].value;
        *level = hints->darknet->levels[i];
        besra_set_packed_planes(b, level, map);
        for (int axis = 0; axis < 2; axis++) {
            int64_t cells = map->shape.dims[BESRA_AXIS_W - axis];
            float anchor_unit = (float)(level->anchors_in_cells ? cells : input_size[axis]);
            level->cell_size[axis] = 1 / (float)cells;
            for (int anchor = 0; anchor < level->form.anchor_count; anchor++)
                level->form.anchors[anchor][axis] /= anchor_unit;
        }
    }
}

static void read_ssd(besra_builder *b, const besra_hints *hints, besra_head *head) {
    const besra_ssd_head *ssd = hints->ssd.stated;
    bool is_softmax = ssd->function == BESRA_SCORES_SOFTMAX;
    int64_t classes = ssd->column_count - ssd->has_background;
    BESRA_EXPECT(b, classes > 0, "its only class is the background");
    /* A softmax needs the background's column. */
    besra_value *scores = hints->ssd.scores;
    if (!is_softmax) scores = besra_build_slice(b, scores, 2, ssd->has_background, classes);
    besra_rows rows = {.boxes = hints->ssd.offsets,
                       .classes = scores,
                       .form = {.box = BESRA_CODE_PRIORS, .priors = ssd->rule},
                       .are_logits = ssd->function != BESRA_SCORES_RAW};
    if (!hints->ssd.priors) rows.form = (besra_level_form){.box = BESRA_CODE_CORNERS};
    *head = ssd->head;
    head->kind = "ssd";
    head->unit[0] = head->unit[1] = 1;
    besra_add_rows(besra_formula_create(b), rows, head);
    head->class_count = (int)classes;
    head->has_background = ssd->has_background;
    for (int i = 0; i < head->level_count && is_softmax; i++) {
        besra_level_form *form = &head->levels[i].form;
        form->class_function = BESRA_SCORES_SOFTMAX;
        form->background = ssd->has_background;
        form->class_count = (int32_t)classes;
    }
}

bool besra_read_stated_head(besra_builder *b, const besra_hints *hints,
                            const besra_settings *settings, besra_head *head) {
    if (hints->darknet) {
        read_darknet(b, hints, head);
        return true;
    }
    if (!hints->ssd.stated) return false;
    const char *own = hints->ssd.stated->rule.y_first ? "ssd-yx" : "ssd-xy";
    if (settings->head && strcmp(settings->head, "ssd") != 0 && strcmp(settings->head, own) != 0)
        BESRA_BUILD_FAIL(b, BESRA_ERR_ARGUMENT,
                         "the head is `%.60s`, and the file states an %s head; leave out `head`",
                         settings->head, own);
    read_ssd(b, hints, head);
    return true;
}

void besra_add_stated_priors(besra_builder *b, const besra_hints *hints,
                             besra_head_layout *layout) {
    if (!hints->ssd.priors) return;
    b->name = "priors";
    besra_value *priors = besra_build_in_arena(b, hints->ssd.priors);
    int64_t first_row = 0;
    for (int i = 0; i < layout->level_count; i++) {
        besra_head_level *level = &layout->levels[i];
        int64_t cells = level->cell_count;
        int64_t anchors = level->form.anchor_count;
        besra_value *view = besra_build_slice(b, priors, 0, first_row, cells * anchors);
        if (level->anchors_apart) {
            view = besra_build_reshape(b, view, (besra_shape){4, {1, anchors, cells, 4}});
            view = besra_build_move_axis(b, view, 1, 2);
        } else {
            view = besra_build_reshape(b, view, (besra_shape){4, {1, cells, anchors, 4}});
        }
        besra_set_plane(b, level, BESRA_PLANE_PRIORS, view);
        first_row += cells * anchors;
    }
}
