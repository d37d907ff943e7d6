#include "cli/output/guard.h"

#include "cli/paths.h"

static void gather_files(cli_guard *guard) {
    const cli_options *o = guard->options;
    const char *named[] = {o->model,  o->weights, o->names,       o->priors,   o->settings,
                           o->labels, o->results, o->calibration, "/dev/stdin"};
    for (size_t i = 0; i < CLI_COUNT(named); i++)
        if (named[i]) cli_key_set_add(&guard->files, cli_file_key(named[i]));
    static const char *const beside_model[] = {".weights", ".names", ".data", ".besra"};
    for (size_t i = 0; o->model && i < CLI_COUNT(beside_model); i++) {
        char *path = cli_format("%.*s%s", (int)(cli_extension(o->model) - o->model), o->model,
                                beside_model[i]);
        cli_key_set_add(&guard->files, cli_file_key(path));
        free(path);
    }
    cli_input_cursor cursor = {0};
    for (cli_input input; cli_inputs_next(guard->inputs, &cursor, &input);)
        cli_key_set_add(&guard->files, cli_file_key(input.path));
    free(cursor.path.data);
    guard->has_files = true;
}

static bool is_input(cli_guard *guard, const char *path) {
    uint64_t key = cli_file_key(path);
    if (key && !guard->has_files) gather_files(guard);
    return key &&
           (cli_key_set_has(&guard->files, key) || cli_key_set_has(&guard->inputs->lists, key));
}

int cli_prepare_output(cli_guard *guard, const char *option, const char *path) {
    if (strncmp(path, "/dev/", 5) != 0 && is_input(guard, path))
        return cli_say(EXIT_USAGE, "%s %s would overwrite an input; choose another name", option,
                       path);
    return cli_make_directory_for(path);
}

bool cli_may_be_input(cli_guard *guard, const char *path) {
    if (guard->inputs->of_kind[INPUT_PIPE] && cli_has_extension(path, ".jpg.jpeg.png.mp4"))
        return cli_file_key(path);
    return is_input(guard, path);
}

char *cli_claim_path(cli_guard *guard, const char *folder, const char *stem, size_t stem_length,
                     const char *ending) {
    char *path = cli_format("%s/%.*s%s", folder, (int)stem_length, stem, ending);
    for (size_t copy = 2;
         !cli_key_set_add(&guard->claimed, cli_hash(0, path)) || cli_may_be_input(guard, path);
         copy++) {
        free(path);
        path = cli_format("%s/%.*s-%zu%s", folder, (int)stem_length, stem, copy, ending);
    }
    return path;
}

void cli_guard_free(cli_guard *guard) { free(guard->files.keys), free(guard->claimed.keys); }
