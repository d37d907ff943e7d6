/* From options to a model and an engine. Each function prints what is wrong, and returns an
 * exit status. */
#ifndef CLI_LOAD_H
#define CLI_LOAD_H

#include <besra/kit/picture.h>
#include <besra/kit/pipeline.h>

#include "cli/options.h"
#include "cli/terminal.h"

typedef struct {
    besra_model *model, *second_model;
    besra_model_info model_info;
    besra_engine *engine;
    besra_engine_info info;
    besra_results *results;
    besra_input_shape *shapes; /* One for each --input, or NULL. It owns them. */
} cli_detector;

int cli_check(besra_status status, const besra_error *error);
#define CLI_TRY(call)                                                                              \
    do {                                                                                           \
        int tried = (call);                                                                        \
        if (tried != EXIT_DONE) return tried;                                                      \
    } while (0)

/* Start from a zeroed detector, and close it whether these fail or not. */
int cli_load_model(const cli_options *options, cli_detector *detector);
int cli_create_engine(const cli_options *options, uint32_t in_flight, cli_detector *detector);
/* Both, unless the model is loaded already, with the options for detecting set. */
int cli_open_detector(const cli_options *options, uint32_t in_flight, cli_detector *detector);
void cli_close_detector(cli_detector *detector);

/* The libraries' options for an engine, with what they point to. */
typedef struct {
    besra_engine_options engine;
    besra_detect_options detect;
    char *tuning_folder;
    int32_t *class_ids, *second_class_ids;
    bool is_quiet;
} cli_setup;

/* The detector's model must be loaded. Free the setup either way. */
int cli_setup_prepare(const cli_options *options, const cli_detector *detector, cli_setup *setup);
void cli_setup_free(cli_setup *setup);
/* Says why `auto` took the CPU, if there is reason to expect a GPU. */
void cli_tell_of_fallback(const char *reason);
/* Says where an engine is not what the user may have expected. */
void cli_tell_of_engine(const cli_setup *setup, const besra_engine_info *info);

/* The ids that a list such as --classes names, to free; none without it. The names are the model's,
 * or else `names`. */
int cli_find_classes(const char *classes, const besra_model *model, const besra_names *names,
                     uint32_t class_count, int32_t **ids, size_t *id_count);
besra_model_options cli_model_options(const cli_options *options);
besra_picture_options cli_picture_options(const cli_options *options);

const char *cli_precision_name(besra_precision precision);
besra_jpeg_decoder cli_jpeg_decoder(const cli_options *options);

#endif
