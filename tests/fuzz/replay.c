/* Runs a fuzz target on the files that it is given, without libFuzzer. */
#include <stdio.h>

#include "base/file.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int main(int argc, char **argv) {
    for (int i = 1; i < argc; i++) {
        besra_bytes file;
        besra_error error;
        if (besra_file_load(argv[i], &file, &error) != BESRA_OK) {
            fprintf(stderr, "%s\n", error.message);
            return 1;
        }
        LLVMFuzzerTestOneInput(file.data, file.size);
        besra_file_unload(&file);
    }
    return 0;
}
