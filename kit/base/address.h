/* Addresses (RFC 3986), and how they are shown without their secrets. */
#ifndef KIT_BASE_ADDRESS_H
#define KIT_BASE_ADDRESS_H

#include <stdbool.h>
#include <stddef.h>

/* Whether it begins with a scheme and "://". */
bool kit_is_address(const char *text);
/* schemes is a list such as "http|https". Case is ignored. */
bool kit_address_has_scheme(const char *text, const char *schemes);

/* Places in an address: scheme://user@host/path. `host` is `user` where there is no user. */
typedef struct {
    const char *user, *host, *path;
} kit_address_parts;

kit_address_parts kit_address_split(const char *address);

/* Each of these gives a string to free, or NULL if memory ran out. */

/* As besra_address_show. */
char *kit_address_show(const char *source);

/* The sources of one job. Start from zeros. */
typedef struct {
    void *tree;
} kit_address_labels;

/* The same, but a source that would look like an earlier one ends in #2, #3 and so on. A digest
 * would tell them apart too, but would let a password be guessed. */
char *kit_address_label(kit_address_labels *labels, const char *source);
void kit_address_labels_free(kit_address_labels *labels);

/* A file's name for a label: "camera.local_554_live.sdp". */
char *kit_address_name(const char *label);

#endif
