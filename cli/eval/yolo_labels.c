/* A folder of YOLO labels: for each image a file of lines `class x y width height`, in fractions.
 */
#include <math.h>
#include <unistd.h>

#include "cli/eval/dataset.h"
#include "cli/input/text_file.h"
#include "cli/load.h"
#include "cli/paths.h"

enum { FIELDS = 5 };

/* Returns how many there are, or 0 if one is no number. A comma that does not separate is a point.
 */
static size_t read_numbers(const char *line, const char *separators, double *values) {
    size_t count = 0;
    for (size_t length; *(line += strspn(line, separators)); line += length, count++) {
        char field[64], *end;
        length = strcspn(line, separators);
        snprintf(field, sizeof field, "%.*s", (int)length, line);
        char *comma = strchr(field, ',');
        if (comma) *comma = '.';
        double value = strtod(field, &end);
        if (*end || length >= sizeof field || !isfinite(value)) return 0;
        if (count < FIELDS) values[count] = value;
    }
    return count;
}

/* Returns what is wrong, or NULL. */
static const char *read_object(const char *line, eval_box *object) {
    double v[FIELDS] = {0};
    size_t count = read_numbers(line, " \t;\xc2\xa0", v);
    if (count != FIELDS) count = read_numbers(line, " \t;,\xc2\xa0", v);
    if (count == FIELDS + 1) return "six numbers, as detections with a score have";
    if (count > FIELDS) return "more than five numbers, as polygons and key points have";
    if (count < FIELDS) return "something other than five numbers";
    if (v[0] != floor(v[0]) || v[0] < 0 || v[0] >= EVAL_MOST_CLASSES)
        return "a class that is no whole number from 0 to 65535";
    if (v[3] < 0 || v[4] < 0) return "a negative size";
    for (int i = 1; i < FIELDS; i++)
        if (fabs(v[i] - 0.5) > 1)
            return "a number far outside 0 to 1, as pixels or percentages would be";
    *object = (eval_box){.category = (uint32_t)v[0],
                         .box = {v[1] - v[3] / 2, v[2] - v[4] / 2, v[3], v[4]}};
    return NULL;
}

static int read_lines(const char *path, char *cursor, uint32_t image, size_t class_limit,
                      eval_dataset *d) {
    size_t number = 1;
    for (char *line; (line = cli_next_line(&cursor)); number++) {
        line[strcspn(line, "#")] = '\0';
        if (!*(line = cli_trim(line))) continue;
        eval_box object;
        const char *fault = read_object(line, &object);
        if (fault)
            return cli_say(EXIT_FAILED,
                           "%s line %zu: `%.60s` has %s; expected `class x y width height`, in "
                           "fractions of the image",
                           path, number, line, fault);
        if (class_limit && object.category >= class_limit)
            return cli_say(
                EXIT_FAILED,
                "%s line %zu: has class %u; expected 0 to %zu, for the classes that are named",
                path, number, object.category, class_limit - 1);
        object.image = image;
        CLI_PUSH(d->objects, d->object_count, object);
    }
    return EXIT_DONE;
}

static int read_label_file(const char *path, uint32_t image, eval_dataset *d) {
    cli_text text = {0};
    besra_error error;
    int status = cli_text_read(path, &text, &error)
                     ? read_lines(path, text.data, image, d->category_count, d)
                     : cli_say(EXIT_FAILED, "%s: %s", path, error.message);
    free(text.data);
    return status;
}

static int read_names(const char *path, eval_dataset *d) {
    cli_text text = {0};
    besra_error error;
    if (!cli_text_read(path, &text, &error))
        return free(text.data), cli_say(EXIT_FAILED, "%s: %s", path, error.message);
    cli_text_make_utf8(&text);
    for (char *cursor = text.data, *line; (line = cli_next_line(&cursor));)
        if (*(line = cli_trim(line)))
            CLI_PUSH(d->categories, d->category_count,
                     (eval_category){(int64_t)d->category_count, cli_format("%s", line)});
    free(text.data);
    return EXIT_DONE;
}

static int list_images(const cli_inputs *inputs, eval_dataset *d) {
    cli_input_cursor cursor = {0};
    int status = EXIT_DONE;
    for (cli_input input; cli_inputs_next(inputs, &cursor, &input);) {
        if (input.kind == INPUT_FAULT)
            status = cli_say(EXIT_FAILED, "%s: %s", input.path, input.fault);
        if (input.kind != INPUT_PICTURE) continue;
        eval_image image = {.id.number = (int64_t)d->image_count,
                            cli_format("%s", input.name),
                            cli_format("%s", input.path)};
        CLI_PUSH(d->images, d->image_count, image);
    }
    free(cursor.path.data);
    eval_index_images(d);
    return status;
}

/* In the same subfolder as the image, or else directly in the folder. */
static char *label_path(const char *folder, const char *file) {
    char *path = cli_format("%s/%.*s.txt", folder, (int)(cli_extension(file) - file), file);
    if (!strchr(file, '/') || access(path, F_OK) == 0) return path;
    free(path);
    return label_path(folder, cli_file_name(file));
}

static int read_label_files(eval_dataset *d, cli_key_set *used) {
    int status = EXIT_DONE;
    for (uint32_t i = 0; status == EXIT_DONE && i < d->image_count; i++) {
        char *path = label_path(d->path, d->images[i].file);
        if (access(path, F_OK) == 0)
            status =
                cli_key_set_add(used, cli_hash(0, path))
                    ? read_label_file(path, i, d)
                    : cli_say(EXIT_FAILED,
                              "%s: is ambiguous, since %s and another image both have its name",
                              path, d->images[i].path);
        free(path);
    }
    CLI_TRY(status);
    if (!used->count)
        return cli_say(
            EXIT_FAILED,
            "%s: has labels for none of the %zu images; expected NAME.txt for each NAME.jpg",
            d->path, d->image_count);
    if (used->count < d->image_count)
        cli_say(EXIT_DONE,
                "warning: %zu of %zu images have no label file, and count as showing nothing",
                d->image_count - used->count, d->image_count);
    return EXIT_DONE;
}

int eval_read_yolo(const char *folder, const cli_inputs *images, const char *names,
                   eval_dataset *d) {
    d->path = folder, d->is_yolo = true;
    CLI_TRY(list_images(images, d));
    char *own_names = cli_format("%s/classes.txt", folder);
    if (access(own_names, F_OK) == 0) names = own_names;
    cli_key_set used = {0};
    int status = names ? read_names(names, d) : EXIT_DONE;
    if (status == EXIT_DONE) status = read_label_files(d, &used);
    free(own_names), free(used.keys);
    for (size_t i = 0; i < d->object_count; i++)
        while (d->category_count <= d->objects[i].category)
            CLI_PUSH(d->categories, d->category_count, (eval_category){(int64_t)d->category_count});
    return status;
}

void eval_scale_yolo_boxes(eval_dataset *d) {
    for (size_t i = 0; i < d->object_count; i++) {
        eval_box *object = &d->objects[i];
        for (int j = 0; j < 4; j++)
            object->box[j] *=
                j % 2 ? d->images[object->image].height : d->images[object->image].width;
        object->area = object->box[2] * object->box[3];
    }
}
