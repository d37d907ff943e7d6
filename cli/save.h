/* --save: pictures with their detections drawn. No input is overwritten, and pictures of the same
 * name get a number. */
#ifndef CLI_SAVE_H
#define CLI_SAVE_H

#include "cli/options.h"
#include "cli/report.h"
#include "media/draw.h"

typedef struct {
    const char *directory;
    media_font *font;
    bool warned_of_glyphs;
    void *taken; /* A tree of the real paths that must not be written. */
} cli_saver;

/* These return an exit status. Close the saver whether opening fails or not. */
int cli_saver_open(cli_saver *saver, const char *directory, const cli_list *inputs);
int cli_saver_write(cli_saver *saver, const media_image *image, const cli_classes *classes,
                    const cli_report *report);
void cli_saver_close(cli_saver *saver);

#endif
