/* besra models */
#include "cli/models.h"

#include "cli/memory.h"
#include "cli/options.h"
#include "hub/hub.h"

static bool show_download(void *context, const char *file, uint64_t done, uint64_t total) {
    (void)context;
    cli_show_progress(total ? (double)done / (double)total : -1, "%.1f MB of %s",
                      (double)done * 1e-6, file);
    return true;
}

static void show_notice(void *context, const char *message) {
    (void)context;
    cli_say(EXIT_DONE, "%s", message);
}

static char *get(const char *name,
                 char *(*how)(const char *, const hub_listener *, besra_error *)) {
    besra_error error;
    char *path = how(name, &(hub_listener){show_download, show_notice}, &error);
    cli_hide_progress();
    if (!path) cli_say(EXIT_FAILED, "%s", error.message);
    return path;
}

char *cli_find_model(const char *name) { return get(name, hub_find_model); }

int cli_models(const cli_options *options) {
    if (options->download) {
        char *path = get(options->download, hub_fetch);
        if (!path) return EXIT_FAILED;
        puts(path);
        free(path);
        return EXIT_DONE;
    }
    printf("%-16s%-15s%-8s%-19s%s\n", "name", "licence", "size", "published, on COCO", "notes");
    for (const hub_model *model = hub_models; model->name; model++) {
        char *cached = hub_find_in_cache(model->name);
        printf("%-16s%-15s%3u MB  %-19s%s%s%s\n", model->name, model->licence, model->megabytes,
               model->accuracy, strcmp(model->name, HUB_DEFAULT_MODEL) == 0 ? "the default, " : "",
               model->is_tested ? "tested download" : "untested download",
               cached ? ", in the cache" : "");
        free(cached);
    }
    puts("\nUse one with -m NAME, or any other on Hugging Face with -m hf:OWNER/REPO[/FILE].");
    return EXIT_DONE;
}
