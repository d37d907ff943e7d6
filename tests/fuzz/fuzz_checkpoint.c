/* The checkpoint of a job. Whatever is accepted must be exactly what would have been written. */
#include <stdlib.h>
#include <string.h>

#include "base/checkpoint.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    kit_checkpoint checkpoint;
    if (!kit_checkpoint_parse((const char *)data, size, &checkpoint)) return 0;
    char text[KIT_CHECKPOINT_SIZE + 1];
    kit_checkpoint_print(&checkpoint, text);
    size_t heading = strlen(KIT_CHECKPOINT_HEADING "1\n");
    if (memcmp(text + heading, data + heading, size - heading) != 0) abort();
    return 0;
}
