#include "cli/output/coco_ids.h"

#include "cli/eval/categories.h"
#include "cli/load.h"
#include "cli/output/values.h"

int cli_coco_ids_open(cli_coco_ids *ids, const char *labels, const cli_classes *classes) {
    if (!labels && !eval_are_coco_classes(classes)) return EXIT_DONE;
    if (labels) CLI_TRY(eval_read_coco(labels, &ids->dataset));
    int32_t *map = NULL;
    int status = labels ? eval_map_classes(&ids->dataset, classes, &map) : EXIT_DONE;
    ids->categories = cli_allocate(EVAL_MOST_CLASSES, sizeof *ids->categories);
    for (size_t i = 0; status == EXIT_DONE && i < EVAL_MOST_CLASSES; i++)
        ids->categories[i] = !labels      ? eval_coco_id(i)
                             : map[i] < 0 ? -1
                                          : ids->dataset.categories[map[i]].id;
    free(map);
    return status;
}

const char *cli_coco_image_id(cli_coco_ids *ids, const cli_report *report) {
    cli_text *text = &ids->image_id;
    text->size = 0;
    eval_id id = {report->source};
    char *frame = NULL;
    if (ids->dataset.path) {
        const eval_image *image =
            report->is_video ? NULL : eval_find_file(&ids->dataset, report->source);
        if (!image) return NULL;
        id = image->id;
    } else if (report->is_video) {
        id.text = frame = cli_format("%s#%zu", report->source, report->frame);
    } else if (eval_number_in_name(report->source, &id.number) &&
               cli_key_set_add(&ids->numbers, cli_hash((uint64_t)id.number, ""))) {
        id.text = NULL;
    }
    if (id.text)
        cli_add_json_string(text, "", id.text);
    else
        cli_add_integer(text, "", id.number);
    free(frame);
    return text->data;
}

void cli_coco_ids_free(cli_coco_ids *ids) {
    eval_dataset_free(&ids->dataset);
    free(ids->categories), free(ids->numbers.keys), free(ids->image_id.data);
}
