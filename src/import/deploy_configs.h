/* What PaddleDetection and mmdeploy write beside an export: the steps of its preprocessing. */
#ifndef BESRA_IMPORT_DEPLOY_CONFIGS_H
#define BESRA_IMPORT_DEPLOY_CONFIGS_H

#include "base/json.h"
#include "model/model.h"

/* Each looks beside `path`, and does nothing if its file is not there. The head must be known. */
besra_status besra_read_paddle_config(besra_model *model, const char *path, besra_error *error);
besra_status besra_read_mmdeploy_pipeline(besra_model *model, const char *path, besra_error *error);

#endif
