/* Classes, by id and by name. */
#ifndef CLI_CLASSES_H
#define CLI_CLASSES_H

#include <besra/besra.h>

typedef struct {
    const besra_model *model; /* Names come from one of these two, or from neither. */
    const besra_names *names;
    uint32_t count;
} cli_classes;

typedef struct {
    char text[24];
} cli_label_room;

/* The class's name, or "class 7", which is written to `room`. */
const char *cli_class_label(const cli_classes *classes, int32_t class_id, cli_label_room *room);
/* The ids that --classes names; none for a NULL list. Free *ids. Returns an exit status. */
int cli_choose_classes(const cli_classes *classes, const char *list, int32_t **ids, size_t *count);

#endif
