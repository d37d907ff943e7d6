/* The two checksums that Hugging Face publishes. */
#ifndef HUB_DIGEST_H
#define HUB_DIGEST_H

#include "hub/common.h"

enum { HUB_SHA256_DIGITS = 64, HUB_SHA1_DIGITS = 40 };

typedef struct {
    char text[HUB_SHA256_DIGITS + 1];
} hub_digest;

hub_digest hub_sha256(const char *text);
/* With 64 digits the file's SHA-256, with 40 its name as a Git blob. False if it cannot be read. */
bool hub_digest_file(int file, size_t digits, hub_digest *digest);

#endif
