/* From options to a model and an engine. Each function prints what is wrong, and returns an
 * exit status. */
#ifndef CLI_LOAD_H
#define CLI_LOAD_H

#include "cli/options.h"
#include "cli/paths.h"

typedef struct {
    besra_model *model;
    besra_model_info model_info;
    besra_engine *engine;
    besra_engine_info info;
    besra_results *results;
    besra_input_shape *shapes; /* One for each --input, or NULL. It owns them. */
    const char *calibration;
    uint32_t preferred_batch; /* Without --batch, it is tried first. */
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

const char *cli_precision_name(besra_precision precision);

#endif
