#include "cli/pipeline/rooms.h"

#include "cli/memory.h"

enum { LEAST_ROOM = 1 << 20, MOST_BUFFER = 64 << 20 };

/* Buffers double, so that a short job takes little. */
static bool add_buffer(cli_rooms *rooms, size_t least) {
    size_t size = CLI_MIN(least << CLI_MIN(rooms->buffer_count, 6), MOST_BUFFER);
    besra_buffer *buffer;
    if (besra_buffer_create(rooms->device, rooms->memory, size, &buffer, NULL) != BESRA_OK)
        return false;
    // NOLINTNEXTLINE(bugprone-sizeof-expression)
    CLI_PUSH(rooms->buffers, rooms->buffer_count, buffer);
    rooms->uncut = (cli_room){buffer, 0, size};
    return true;
}

/* Rooms double too, so those that a slot has outgrown add up to less than its last. */
bool cli_rooms_reserve(cli_rooms *rooms, size_t needed, cli_room *room) {
    if (needed <= room->size) return true;
    if (needed > CLI_MOST_ROOM) return false;
    size_t size = LEAST_ROOM;
    while (size < needed) size *= 2;
    pthread_mutex_lock(&rooms->lock);
    bool has_room = size <= rooms->uncut.size || add_buffer(rooms, size);
    if (has_room) {
        *room = (cli_room){rooms->uncut.buffer, rooms->uncut.offset, size};
        rooms->uncut.offset += size, rooms->uncut.size -= size;
    }
    pthread_mutex_unlock(&rooms->lock);
    return has_room;
}

void cli_rooms_free(cli_rooms *rooms) {
    for (size_t i = 0; i < rooms->buffer_count; i++) besra_buffer_destroy(rooms->buffers[i]);
    free(rooms->buffers);
}
