#include "cli/input/inputs.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <strings.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include "cli/input/text_file.h"
#include "cli/paths.h"
#include "media/image.h"

/* Content decides how a file is read. These say only that a damaged one is an error, not a stray
 * file; so do the formats that are not read, lest a folder's photos be left out in silence. */
#define PICTURE_EXTENSIONS ".jpg.jpeg.jpe.jfif.png.webp.bmp.heic.heif.avif.tif.tiff.jxl"
#define VIDEO_EXTENSIONS                                                                           \
    ".mp4.m4v.mov.mkv.webm.avi.mpg.mpeg.ts.mts.m2ts.flv.wmv.3gp.ogv.mjpeg.mjpg.h264.h265.hevc."    \
    "y4m.gif"
#define LIST_EXTENSIONS ".txt.list.lst"

enum { VIDEO4LINUX_MAJOR = 81 };

typedef struct __attribute__((packed)) {
    uint8_t kind;
    uint16_t shared, name_at;
} packed_input;

static void put(cli_inputs *inputs, cli_input_kind kind, const char *path, size_t name_at) {
    packed_input packed = {(uint8_t)kind, 0, (uint16_t)CLI_MIN(name_at, UINT16_MAX)};
    while (packed.shared < CLI_MIN(inputs->last.size, UINT16_MAX) &&
           inputs->last.data[packed.shared] == path[packed.shared])
        packed.shared++;
    cli_text_append(&inputs->packed, &packed, sizeof packed);
    cli_text_append(&inputs->packed, path + packed.shared, strlen(path + packed.shared) + 1);
    inputs->last.size = 0;
    cli_text_add(&inputs->last, path);
    inputs->count++, inputs->of_kind[kind]++;
}

static void put_fault(cli_inputs *inputs, const char *path, const char *what, const char *cause) {
    put(inputs, INPUT_FAULT, path, 0);
    cli_text_printf(&inputs->packed, "%s%s", what, cause);
    inputs->packed.size++;
}

bool cli_inputs_next(const cli_inputs *inputs, cli_input_cursor *cursor, cli_input *input) {
    if (cursor->at >= inputs->packed.size) return false;
    packed_input packed;
    memcpy(&packed, inputs->packed.data + cursor->at, sizeof packed);
    const char *rest = inputs->packed.data + cursor->at + sizeof packed,
               *next = rest + strlen(rest) + 1;
    cursor->path.size = packed.shared;
    cli_text_add(&cursor->path, rest);
    *input = (cli_input){packed.kind, cursor->path.data, cursor->path.data + packed.name_at};
    if (packed.kind == INPUT_FAULT) input->fault = next, next += strlen(next) + 1;
    cursor->at = (size_t)(next - inputs->packed.data);
    return true;
}

void cli_inputs_free(cli_inputs *inputs) {
    free(inputs->packed.data), free(inputs->last.data);
    free(inputs->excluded.keys), free(inputs->lists.keys);
}

static bool begins_as_picture(const char *path) {
    uint8_t start[MEDIA_SIGNATURE_BYTES];
    int file = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (file < 0) return false;
    ssize_t size = read(file, start, sizeof start);
    close(file);
    return size > 0 && media_is_picture((media_bytes){start, (size_t)size});
}

static bool is_picture(const char *path) {
    return cli_has_extension(path, PICTURE_EXTENSIONS) ||
           (!cli_has_extension(path, ".mjpeg.mjpg") && begins_as_picture(path));
}

/* A folder's entries: each is its type, then its name. */
typedef struct {
    cli_text entries;
    size_t *order, count;
} folder_listing;

static int by_name(const void *left, const void *right, void *entries) {
    return strcmp((char *)entries + *(const size_t *)left + 1,
                  (char *)entries + *(const size_t *)right + 1);
}

/* Returns an errno. */
static int list_folder(const char *path, folder_listing *listing) {
    DIR *folder = opendir(path);
    if (!folder) return errno;
    for (const struct dirent *entry; (errno = 0, entry = readdir(folder));) {
        if (entry->d_name[0] == '.') continue;
        CLI_PUSH(listing->order, listing->count, listing->entries.size);
        cli_text_append(&listing->entries, &entry->d_type, 1);
        cli_text_append(&listing->entries, entry->d_name, strlen(entry->d_name) + 1);
    }
    int fault = errno;
    closedir(folder);
    if (listing->count)
        qsort_r(listing->order, listing->count, sizeof *listing->order, by_name,
                listing->entries.data);
    return fault;
}

typedef struct ancestor {
    uint64_t key;
    const struct ancestor *parent;
} ancestor;

static void walk(cli_inputs *inputs, cli_text *path, size_t name_at, const ancestor *parent) {
    ancestor self = {cli_file_key(path->data), parent};
    if (parent && cli_key_set_has(&inputs->excluded, self.key)) return;
    for (const ancestor *above = parent; above; above = above->parent)
        if (above->key == self.key) return; /* A link back up. */
    folder_listing listing = {0};
    int fault = list_folder(path->data, &listing);
    if (fault) put_fault(inputs, path->data, "cannot be listed: ", strerror(fault));
    if (path->data[path->size - 1] != '/') cli_text_add(path, "/");
    for (size_t i = 0, folder_size = path->size; i < listing.count; i++) {
        const char *entry = listing.entries.data + listing.order[i];
        path->size = folder_size;
        cli_text_add(path, entry + 1);
        struct stat found = {.st_mode = entry[0] == DT_DIR ? S_IFDIR : S_IFREG};
        if (entry[0] != DT_DIR && entry[0] != DT_REG) stat(path->data, &found);
        if (S_ISDIR(found.st_mode))
            walk(inputs, path, name_at, &self);
        else if (S_ISREG(found.st_mode) && is_picture(path->data))
            put(inputs, INPUT_PICTURE, path->data, name_at);
        else if (S_ISREG(found.st_mode) && cli_has_extension(path->data, VIDEO_EXTENSIONS))
            put(inputs, INPUT_VIDEO, path->data, name_at);
        else
            inputs->passed_over++;
    }
    free(listing.entries.data), free(listing.order);
}

static void add_folder(cli_inputs *inputs, const char *given) {
    cli_text path = {0};
    cli_text_add(&path, given);
    while (path.size > 1 && path.data[path.size - 1] == '/') path.data[--path.size] = '\0';
    const char *name = cli_file_name(path.data);
    size_t before = inputs->count, inside = path.size + (*name != '\0');
    walk(inputs, &path,
         inputs->keeps_folder_names && *name != '.' ? (size_t)(name - path.data) : inside, NULL);
    if (inputs->count == before)
        put_fault(inputs, given, "is a folder with no pictures or videos", "");
    free(path.data);
}

static void add_list(cli_inputs *inputs, const char *path) {
    cli_text text = {0};
    besra_error error = {"is an empty list; expected one picture, folder or video a line"};
    size_t before = inputs->count;
    cli_key_set_add(&inputs->lists, cli_file_key(path));
    if (cli_text_read(path, &text, &error))
        for (char *cursor = text.data, *line; (line = cli_next_line(&cursor));)
            cli_inputs_add_line(inputs, line, path);
    if (inputs->count == before) put_fault(inputs, path, error.message, "");
    free(text.data);
}

static bool is_address(const char *path) {
    size_t scheme = strspn(path, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789+");
    return scheme > 0 && strncmp(path + scheme, "://", 3) == 0;
}

static void add_path(cli_inputs *inputs, const char *path, bool may_be_list) {
    if (strncmp(path, "file://", 7) == 0) path += 7;
    size_t name_at = (size_t)(cli_file_name(path) - path);
    struct stat found;
    if (is_address(path))
        put(inputs, strncasecmp(path, "http", 4) == 0 ? INPUT_WEB : INPUT_STREAM, path, 0);
    else if (stat(path, &found) != 0)
        put_fault(inputs, path, "cannot be opened: ", strerror(errno));
    else if (S_ISDIR(found.st_mode))
        add_folder(inputs, path);
    else if (S_ISCHR(found.st_mode) && major(found.st_rdev) == VIDEO4LINUX_MAJOR)
        put(inputs, INPUT_CAMERA, path, name_at);
    else if (!S_ISREG(found.st_mode))
        put(inputs, INPUT_PIPE, path, name_at);
    else if (is_picture(path) || (found.st_size == 0 && !cli_has_extension(path, LIST_EXTENSIONS)))
        put(inputs, INPUT_PICTURE, path, name_at);
    else if (!cli_has_extension(path, LIST_EXTENSIONS))
        put(inputs, INPUT_VIDEO, path, name_at);
    else if (may_be_list)
        add_list(inputs, path);
    else
        put_fault(inputs, path, "is a list inside a list; expected a picture, a folder or a video",
                  "");
}

void cli_inputs_add(cli_inputs *inputs, const char *path) {
    if (strcmp(path, "-") == 0)
        put(inputs, INPUT_PIPE, path, 0);
    else
        add_path(inputs, path, true);
}

void cli_inputs_add_all(cli_inputs *inputs, const char *const *paths, size_t count) {
    inputs->keeps_folder_names = count > 1;
    for (size_t i = 0; i < count; i++) cli_inputs_add(inputs, paths[i]);
}

void cli_inputs_add_picture(cli_inputs *inputs, const char *path) {
    put(inputs, INPUT_PICTURE, path, (size_t)(cli_file_name(path) - path));
}

/* Darknet reads a list's paths from the working folder, and others from the list's own. */
static void add_relative(cli_inputs *inputs, const char *path, const char *list) {
    char *beside = cli_format("%.*s%s", (int)(cli_file_name(list) - list), list, path);
    uint64_t here = cli_file_key(path), there = cli_file_key(beside);
    if (here && there && here != there)
        put_fault(inputs, path,
                  "is ambiguous, so write its full path in the list: it is in the working "
                  "folder, and there is also ",
                  beside);
    else
        add_path(inputs, there && !here ? beside : path, false);
    free(beside);
}

/* Undoes what editors, spreadsheets and Windows do to a path, unless a file has that very name. */
static char *tidy(char *line) {
    if (access(line, F_OK) == 0) return line;
    line = cli_trim(line);
    size_t length = strlen(line);
    if (length >= 2 && strchr("\"'", *line) && line[length - 1] == *line)
        line[length - 1] = '\0', line++;
    if (*line == '#' && access(line, F_OK) != 0) *line = '\0';
    if (!is_address(line) && access(line, F_OK) != 0)
        for (char *at = line; (at = strchr(at, '\\'));) *at = '/';
    return line;
}

void cli_inputs_add_line(cli_inputs *inputs, char *line, const char *list) {
    const char *path = tidy(line);
    bool kept_names = inputs->keeps_folder_names;
    inputs->keeps_folder_names = true;
    if (*path && list && *path != '/' && !is_address(path))
        add_relative(inputs, path, list);
    else if (*path)
        add_path(inputs, path, false);
    inputs->keeps_folder_names = kept_names;
}
