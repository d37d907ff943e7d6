/* From the words on the command line to the list of what is to be read, in order. */
#ifndef CLI_INPUT_INPUTS_H
#define CLI_INPUT_INPUTS_H

#include "cli/key_set.h"
#include "cli/memory.h"

typedef enum {
    INPUT_PICTURE,
    INPUT_VIDEO,
    INPUT_WEB,    /* An http address, which may turn out to be a file or a stream. */
    INPUT_STREAM, /* Any other address. */
    INPUT_CAMERA,
    INPUT_PIPE, /* "-" or a named pipe, whose content is known only when it is read. */
    INPUT_FAULT,
    INPUT_KINDS
} cli_input_kind;

typedef struct {
    cli_input_kind kind;
    const char *path;
    const char *name;  /* The end of the path, with the folders that outputs repeat. */
    const char *fault; /* For INPUT_FAULT, what is wrong with it. */
} cli_input;

/* Start from zeros. Each path is stored as its difference from the last: a few bytes. */
typedef struct {
    cli_text packed, last;
    size_t count, of_kind[INPUT_KINDS];
    size_t passed_over;      /* Files in folders that are neither pictures nor videos. */
    cli_key_set excluded;    /* Folders that no walk enters. */
    cli_key_set lists;       /* The list files that were read. */
    bool keeps_folder_names; /* A name begins with that of the folder that was given. */
} cli_inputs;

/* A file, a folder, a list file, an address or "-". What cannot be listed becomes a fault. */
void cli_inputs_add(cli_inputs *inputs, const char *path);
void cli_inputs_add_all(cli_inputs *inputs, const char *const *paths, size_t count);
void cli_inputs_add_picture(cli_inputs *inputs, const char *path);
/* One line of a list, which it may change. `list` is that file's path, or NULL for a pipe. */
void cli_inputs_add_line(cli_inputs *inputs, char *line, const char *list);
void cli_inputs_free(cli_inputs *inputs);

/* Start from zeros, and free path.data. */
typedef struct {
    size_t at;
    cli_text path;
} cli_input_cursor;

/* The input is valid until the next call. False after the last. */
bool cli_inputs_next(const cli_inputs *inputs, cli_input_cursor *cursor, cli_input *input);

#endif
