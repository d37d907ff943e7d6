#include "base/sized.h"

#include "base/portable.h"

enum { LARGEST_STRUCT = 4096 };

static uint32_t size_of(const void *theirs) {
    uint32_t size;
    memcpy(&size, theirs, sizeof size);
    return size;
}

besra_status besra_sized_read(void *ours, size_t our_size, const void *theirs, const char *name,
                              besra_error *error) {
    BESRA_REQUIRE(error, theirs, "%s is NULL", name);
    uint32_t size = size_of(theirs);
    BESRA_REQUIRE(error, size >= sizeof size && size <= LARGEST_STRUCT && size % 4 == 0,
                  "%s.struct_size is %u; expected the struct's sizeof, %zu in this version", name,
                  size, our_size);
    for (size_t at = our_size; at < size; at++)
        BESRA_REQUIRE(
            error, ((const char *)theirs)[at] == 0,
            "%s sets a field at byte %zu, which Besra %d.%d.%d does not know; use the library "
            "that the program was compiled for",
            name, at, BESRA_VERSION_MAJOR, BESRA_VERSION_MINOR, BESRA_VERSION_PATCH);
    memcpy(ours, theirs, BESRA_MIN(size, our_size));
    return BESRA_OK;
}

besra_status besra_sized_read_item(void *ours, size_t our_size, const void *array, size_t index,
                                   const char *name, besra_error *error) {
    BESRA_REQUIRE(error, array, "%s is NULL", name);
    const char *item = (const char *)array + index * size_of(array);
    BESRA_REQUIRE(error, size_of(item) == size_of(array),
                  "%s.struct_size is %u; expected %u, as in the array's first item", name,
                  size_of(item), size_of(array));
    memset(ours, 0, our_size);
    return besra_sized_read(ours, our_size, item, name, error);
}

void besra_sized_write(void *theirs, size_t their_size, const void *ours, size_t our_size) {
    if (!theirs) return;
    memset(theirs, 0, their_size);
    memcpy(theirs, ours, BESRA_MIN(their_size, our_size));
}

void besra_sized_init(void *theirs, size_t their_size, const void *defaults, size_t our_size) {
    uint32_t size = (uint32_t)their_size;
    besra_sized_write(theirs, their_size, defaults, our_size);
    if (theirs && their_size >= sizeof size) memcpy(theirs, &size, sizeof size);
}
