#include "media/video/segments.h"

#include <openssl/evp.h>

#include "base/address.h"

/* FFmpeg puts this before the address of an encrypted segment. */
#define ENCRYPTED "crypto+"
/* FFmpeg passes over a segment that it cannot have, so the session must remember it. */
#define MISSING_PART "a part of its playlist cannot be read"

enum { AES_BYTES = 16 };

static const char *option(AVDictionary **options, const char *name) {
    const AVDictionaryEntry *entry = options ? ffmpeg.av_dict_get(*options, name, NULL, 0) : NULL;
    return entry ? entry->value : "";
}

static bool read_hex(const char *text, uint8_t bytes[AES_BYTES]) {
    long size = 0;
    unsigned char *read = OPENSSL_hexstr2buf(text, &size);
    bool is_read = read && size == AES_BYTES;
    if (is_read) memcpy(bytes, read, AES_BYTES);
    OPENSSL_free(read);
    return is_read;
}

/* METHOD=AES-128: the whole segment in CBC mode, with PKCS #7 padding. */
static besra_status decrypt(media_input *input, AVDictionary **options, besra_error *error) {
    BESRA_TRY(media_input_peek(input, SIZE_MAX, error));
    uint8_t key[AES_BYTES], iv[AES_BYTES];
    int size = 0, last = 0;
    EVP_CIPHER_CTX *cipher = EVP_CIPHER_CTX_new();
    bool is_done =
        cipher && read_hex(option(options, "key"), key) && read_hex(option(options, "iv"), iv) &&
        EVP_DecryptInit_ex(cipher, EVP_aes_128_cbc(), NULL, key, iv) &&
        EVP_DecryptUpdate(cipher, input->start, &size, input->start, (int)input->start_size) &&
        EVP_DecryptFinal_ex(cipher, input->start + size, &last);
    EVP_CIPHER_CTX_free(cipher);
    if (!is_done) return BESRA_FAIL(error, BESRA_ERR_MALFORMED, "its key does not decrypt it");
    input->start_size = (size_t)size + (size_t)last;
    input->info.size = (int64_t)input->start_size;
    return BESRA_OK;
}

static int open_part(AVFormatContext *format, AVIOContext **io, const char *url, int flags,
                     AVDictionary **options) {
    const media_segments *segments = format->opaque;
    bool is_encrypted = strncmp(url, ENCRYPTED, strlen(ENCRYPTED)) == 0;
    const char *address = is_encrypted ? url + strlen(ENCRYPTED) : url;
    besra_error error;
    if (!segments->is_on_web || !kit_address_has_scheme(address, "http|https")) {
        int code = segments->open(format, io, url, flags, options);
        if (code < 0 && strcmp(format->iformat->name, "hls") == 0)
            media_session_note(segments->session, media_ffmpeg_fail(&error, MISSING_PART, code),
                               &error);
        return code;
    }
    media_input *input;
    besra_status status = media_input_open_http(
        segments->session, address, strtoll(option(options, "offset"), NULL, 10),
        strtoll(option(options, "end_offset"), NULL, 10), &input, &error);
    if (status == BESRA_OK && is_encrypted) status = decrypt(input, options, &error);
    if (status == BESRA_OK) status = media_input_create_io(input, &error);
    if (status == BESRA_OK) {
        *io = input->io;
        return 0;
    }
    besra_error_prefix(&error, MISSING_PART);
    media_session_note(segments->session, status, &error);
    media_input_close(input);
    return AVERROR(EIO);
}

#if LIBAVFORMAT_VERSION_MAJOR >= 59
static int close_part(AVFormatContext *format, AVIOContext *io) {
    (void)format;
    media_input *input = media_input_of_io(io);
    media_input_close(input);
    return input ? 0 : ffmpeg.avio_close(io);
}
#else
static void close_part(AVFormatContext *format, AVIOContext *io) {
    (void)format;
    media_input *input = media_input_of_io(io);
    media_input_close(input);
    if (!input) ffmpeg.avio_close(io);
}
#endif

void media_segments_attach(media_segments *segments, const media_input *playlist,
                           AVFormatContext *format) {
    *segments = (media_segments){
        .session = playlist->session, .is_on_web = playlist->http != NULL, .open = format->io_open};
    format->opaque = segments;
    format->io_open = open_part;
#if LIBAVFORMAT_VERSION_MAJOR >= 59
    format->io_close2 = close_part;
#else
    format->io_close = close_part;
#endif
}
