/* The two specifications by which arrays show their memory. Python's buffer protocol would do for
 * the first, but it joined the stable ABI only in 3.11. */
#ifndef PYTHON_PROTOCOLS_H
#define PYTHON_PROTOCOLS_H

#include <stdint.h>

/* NumPy's array interface: the capsule of `__array_struct__` points to one. */
typedef struct {
    int two;
    int rank;
    char type_kind; /* 'u', 'i', 'f', ... */
    int item_size;
    int flags;
    const intptr_t *shape, *strides; /* Strides count bytes. */
    void *data;
} numpy_interface;

enum { NUMPY_C_CONTIGUOUS = 1 };

/* DLPack 0.x and 1.x. Its DLTensor starts a capsule named "dltensor". */
typedef struct {
    void *data;
    int32_t device_type, device_id;
    int32_t rank;
    uint8_t type_code, type_bits;
    uint16_t type_lanes;
    const int64_t *shape, *strides; /* Strides count elements. NULL means dense. */
    uint64_t byte_offset;
} dlpack_tensor;

enum { DLPACK_CPU = 1, DLPACK_UINT = 1, DLPACK_MAJOR = 1 };

/* DLManagedTensorVersioned, in a capsule named "dltensor_versioned". */
typedef struct {
    uint32_t major, minor;
    void *manager, *deleter;
    uint64_t flags;
    dlpack_tensor tensor;
} dlpack_versioned;

/* The start of DLPackExchangeAPI, which a type's `__dlpack_c_exchange_api__` points to. */
typedef struct {
    uint32_t major, minor;
    void *earlier_api, *allocate, *export_managed, *import_managed;
    /* Describes an array without allocating, until Python next runs. 0 is success. May be NULL. */
    int (*describe)(void *array, dlpack_tensor *tensor);
} dlpack_exchange;

#endif
