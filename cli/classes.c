#include "cli/classes.h"

#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "cli/options.h"

const char *cli_class_label(const cli_classes *classes, int32_t class_id, cli_label_room *room) {
    const char *name = classes->model ? besra_model_class_name(classes->model, class_id)
                                      : besra_names_get(classes->names, class_id);
    if (name) return name;
    /* From the end backwards, since snprintf would take longer than the rest of a result's line. */
    char *at = room->text + sizeof room->text - 1;
    *at = '\0';
    for (uint32_t rest = (uint32_t)class_id; *--at = (char)('0' + rest % 10), rest /= 10;) continue;
    return memcpy(at - strlen("class "), "class ", sizeof "class " - 1);
}

/* Several classes may share a name. A number is always an id. */
static bool mark(const cli_classes *classes, const char *item, size_t length, int32_t *marks) {
    bool found = false, is_id = length >= 1 && length <= 9 && strspn(item, "0123456789") >= length;
    for (int32_t id = 0; id < (int64_t)classes->count; id++) {
        cli_label_room room;
        const char *label = cli_class_label(classes, id, &room);
        if (is_id ? strtol(item, NULL, 10) == id
                  : strlen(label) == length && strncasecmp(label, item, length) == 0)
            marks[id] = found = true;
    }
    return found;
}

int cli_choose_classes(const cli_classes *classes, const char *list, int32_t **ids, size_t *count) {
    *count = 0;
    *ids = NULL;
    if (!list || !classes->count) return EXIT_DONE;
    int32_t *marks = *ids = calloc(classes->count, sizeof *marks);
    if (!marks) return cli_say(EXIT_FAILED, "out of memory");
    do {
        list += strspn(list, " ");
        size_t whole = strcspn(list, ","), length = whole;
        while (length && list[length - 1] == ' ') length--;
        cli_label_room room;
        if (!mark(classes, list, length, marks))
            return cli_say(
                EXIT_USAGE,
                "--classes has `%.*s`; expected an id from 0 to %u, or a name such as `%s`",
                (int)length, list, classes->count - 1, cli_class_label(classes, 0, &room));
        list += whole;
    } while (*list++);
    for (int32_t id = 0; id < (int64_t)classes->count; id++)
        if (marks[id]) marks[(*count)++] = id;
    return EXIT_DONE;
}
