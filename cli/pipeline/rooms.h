/* Page-locked or device memory for pictures. Each call to the driver stalls the GPU, so rooms are
 * cut from large buffers, and kept until the job ends. */
#ifndef CLI_PIPELINE_ROOMS_H
#define CLI_PIPELINE_ROOMS_H

#include <besra/besra.h>
#include <pthread.h>
#include <stdbool.h>

enum { CLI_MOST_ROOM = 8 << 20 };

typedef struct {
    besra_buffer *buffer;
    size_t offset, size;
} cli_room;

typedef struct {
    const char *device;
    besra_memory memory;
    pthread_mutex_t lock;
    besra_buffer **buffers;
    size_t buffer_count;
    cli_room uncut; /* The rest of the last buffer. */
} cli_rooms;

static inline uint8_t *cli_room_data(const cli_room *room) {
    return room->size ? (uint8_t *)besra_buffer_data(room->buffer) + room->offset : NULL;
}

/* Replaces a room that is too small. False above CLI_MOST_ROOM, or if memory has run out. */
bool cli_rooms_reserve(cli_rooms *rooms, size_t needed, cli_room *room);
void cli_rooms_free(cli_rooms *rooms);

#endif
