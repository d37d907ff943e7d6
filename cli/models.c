/* besra models */
#include "cli/models.h"

#include <besra/kit/hub.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "cli/options.h"
#include "cli/signals.h"
#include "cli/terminal.h"

static void show_download(void *context, const char *file, size_t done, size_t total) {
    (void)context;
    cli_show_progress(total ? (double)done / (double)total : -1, "%.1f MB of %s",
                      (double)done * 1e-6, file);
}

/* `find` is besra_hub_resolve or besra_hub_download. */
static char *path_of(const char *name, __typeof__(besra_hub_resolve) *find) {
    besra_observer observer = *cli_observer();
    observer.progress = show_download;
    besra_error error;
    char *path;
    besra_status status = find(name, &observer, &path, &error);
    cli_hide_progress();
    if (status != BESRA_OK) cli_say(EXIT_FAILED, "%s", error.message);
    return path;
}

char *cli_find_model(const char *name) { return path_of(name, besra_hub_resolve); }

int cli_models(const cli_options *options) {
    if (options->download) {
        char *path = path_of(options->download, besra_hub_download);
        if (!path) return EXIT_FAILED;
        cli_print("%s\n", path);
        free(path);
        return EXIT_DONE;
    }
    printf("%-16s%-15s%-8s%-19s%s\n", "name", "licence", "size", "published, on COCO", "notes");
    besra_hub_model model;
    for (size_t i = 0; besra_hub_get_model(i, &model, sizeof model, NULL) == BESRA_OK; i++) {
        bool is_default = strcmp(model.name, besra_hub_default_model()) == 0;
        printf("%-16s%-15s%3u MB  %-19s%s%s%s\n", model.name, model.licence, model.megabytes,
               model.accuracy, is_default ? "the default, " : "",
               model.is_tested ? "tested download" : "untested download",
               besra_hub_is_cached(model.name) ? ", in the cache" : "");
    }
    puts("\nUse one with -m NAME, or any other on Hugging Face with -m "
         "hf:OWNER/REPO[@REVISION][/FILE].");
    return EXIT_DONE;
}
