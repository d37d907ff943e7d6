#ifndef KIT_EVAL_PROBE_SETTINGS_H
#define KIT_EVAL_PROBE_SETTINGS_H

#include <besra/besra.h>

/* The text of a settings file at `path` that stands for the options; free it. If `path` was read
 * for the model, what else it says is kept. */
besra_status kit_settings_text(const besra_model_options *options, const char *path, int was_read,
                               char **text, besra_error *error);

#endif
