#include "hub/fetch.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include "base/folders.h"
#include "base/observer.h"
#include "hub/download.h"
#include "hub/repository.h"
#include "hub/settings.h"

static besra_status fetch_files(const hub_entry *entry, const char *commit, const hub_file *files,
                                const besra_observer *observer, besra_error *error) {
    size_t count = 0;
    while (files[count].name) count++;
    /* Backwards, so that the small files show a fault before the large one is begun. */
    while (count > 0) {
        const hub_file *file = &files[--count];
        hub_text path = hub_format("%s/%s/%s", entry->folder.text, commit, file->name);
        if (!*path.text) return BESRA_FAIL(error, BESRA_ERR_IO, "the cache's path is too long");
        if (access(path.text, F_OK) == 0) continue;
        if (!besra_make_folders_for(path.text)) return hub_cannot_store(path.text, error);
        hub_text url = file->url ? hub_format("%s", file->url)
                                 : hub_file_url(entry->repository.text, commit, file->name);
        BESRA_TRY(hub_download(url.text, path.text, file->sha256, observer, error));
    }
    unlink(entry->link.text);
    if (symlink(hub_format("%s/%s", commit, files->name).text, entry->link.text) != 0)
        return hub_cannot_store(entry->link.text, error);
    return BESRA_OK;
}

static besra_status fetch_model(const hub_entry *entry, const besra_observer *observer,
                                besra_error *error) {
    kit_notice(observer, "downloading %s into %s", entry->name, entry->folder.text);
    const hub_model *known = entry->known;
    if (known)
        return fetch_files(entry, known->commit ? known->commit : ".", known->files, observer,
                           error);
    hub_selection selection = {0};
    BESRA_TRY(hub_select_files(entry, observer, &selection, error));
    hub_file files[HUB_MAX_FILES + 1] = {0};
    for (size_t i = 0; i < selection.count; i++) files[i].name = selection.names[i];
    return fetch_files(entry, selection.commit, files, observer, error);
}

static besra_status take_lock(int lock, const char *name, const besra_observer *observer,
                              besra_error *error) {
    bool has_told = false;
    while (flock(lock, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) {
        if (!has_told) kit_notice(observer, "waiting for another download of %s", name);
        has_told = true;
        BESRA_TRY(kit_pause(observer, KIT_CANCEL_POLL_MS * 1e-3, error));
    }
    return BESRA_OK;
}

besra_status hub_fetch(const hub_entry *entry, const besra_observer *observer, besra_error *error) {
    BESRA_TRY(hub_check_online(error));
    hub_text path = hub_format("%s/.lock", entry->folder.text);
    if (!besra_make_folders_for(path.text)) return hub_cannot_store(entry->folder.text, error);
    int lock = open(path.text, O_RDWR | O_CREAT | O_CLOEXEC, 0666);
    if (lock < 0) return hub_cannot_store(entry->folder.text, error);
    besra_status status = take_lock(lock, entry->name, observer, error);
    if (status == BESRA_OK && access(entry->link.text, F_OK) != 0)
        status = fetch_model(entry, observer, error);
    close(lock);
    return status;
}
