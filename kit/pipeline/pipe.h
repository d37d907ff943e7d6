/* Standard input and named pipes, whose content is known only once some has been read. */
#ifndef KIT_PIPELINE_PIPE_H
#define KIT_PIPELINE_PIPE_H

#include "pipeline/ring.h"

typedef struct {
    const pipeline_ring *ring;
    int file;
    bool is_standard, has_ended;
    int fault;   /* An errno. */
    char *bytes; /* What has been read and not yet taken, with a NUL after it. */
    size_t size, capacity;
} pipeline_pipe;

typedef enum { PIPE_EMPTY, PIPE_LIST, PIPE_PICTURE, PIPE_VIDEO } pipeline_pipe_content;

/* Reads enough to tell; a picture, to its end. Close it either way. */
pipeline_pipe_content pipeline_pipe_open(pipeline_pipe *in, const pipeline_ring *ring,
                                         const char *path);
void pipeline_pipe_close(pipeline_pipe *in);

static inline besra_bytes pipeline_pipe_bytes(const pipeline_pipe *in) {
    return (besra_bytes){.data = (const uint8_t *)in->bytes, .size = in->size};
}

/* Waits for a whole line, and gives all that have come, to free. NULL at the end. */
char *pipeline_pipe_take_lines(pipeline_pipe *in);

#endif
