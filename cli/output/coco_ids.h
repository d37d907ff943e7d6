/* The image and category ids of --format coco. */
#ifndef CLI_OUTPUT_COCO_IDS_H
#define CLI_OUTPUT_COCO_IDS_H

#include "cli/eval/dataset.h"
#include "cli/key_set.h"
#include "cli/report.h"

/* Start from zeros. */
typedef struct {
    eval_dataset dataset; /* From --labels; otherwise empty. */
    int64_t *categories;  /* For each class; NULL if the class ids serve. */
    cli_key_set numbers;  /* That pictures have taken. */
    cli_text image_id;
} cli_coco_ids;

/* `labels` may be NULL. Returns an exit status. */
int cli_coco_ids_open(cli_coco_ids *ids, const char *labels, const cli_classes *classes);
/* As JSON, valid until the next call. NULL if --labels lacks the picture. */
const char *cli_coco_image_id(cli_coco_ids *ids, const cli_report *report);
void cli_coco_ids_free(cli_coco_ids *ids);

#endif
