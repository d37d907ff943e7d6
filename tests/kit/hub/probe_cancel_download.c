/* Downloads a model, and cancels that after half a second. Exits with 0 if it was cancelled. */
#include <besra/kit/hub.h>
#include <pthread.h>
#include <stdio.h>
#include <unistd.h>

static void *cancel_later(void *cancel) {
    usleep(500000);
    besra_cancel_request(cancel);
    return NULL;
}

int main(int count, char **arguments) {
    besra_cancel *cancel;
    pthread_t thread;
    if (count != 2 || besra_cancel_create(&cancel, NULL) != BESRA_OK ||
        pthread_create(&thread, NULL, cancel_later, cancel) != 0)
        return 2;
    char *path;
    besra_error error = {""};
    besra_status status =
        besra_hub_download(arguments[1], &(besra_observer){.cancel = cancel}, &path, &error);
    pthread_join(thread, NULL);
    besra_cancel_destroy(cancel);
    puts(error.message);
    return status != BESRA_ERR_CANCELLED || path;
}
