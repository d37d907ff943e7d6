#include "import/model.h"

static bool recognises(besra_bytes file) { return (void)file, false; }

const besra_importer besra_tensorflow_importer = {"tensorflow", recognises};
