/* JPEG, through libjpeg. It makes a picture of almost anything and only warns, so its warnings are
 * weighed here: damage in the coded data is an error, and stray bytes around it are not. */
#include "media/pictures/jpeg.h"

#include <setjmp.h>

#include <jpeglib.h>

#include <jerror.h>

#include "base/portable.h"
#include "media/pictures/containers.h"
#include "media/pictures/jpeg_scan.h"

enum { QUALITY = 92, INKS = 4 };
enum { APP1 = JPEG_APP0 + 1, APP2 = JPEG_APP0 + 2 };
/* libjpeg's bit reader may have taken this many bytes that it did not decode. */
enum { READ_AHEAD = 8 };

typedef struct {
    struct jpeg_error_mgr base;
    jmp_buf escape;
    besra_error *error;
    besra_status status;
} error_handler;

typedef struct {
    error_handler handler; /* First, so that libjpeg's pointer to it leads here. */
    struct jpeg_decompress_struct jpeg;
    besra_bytes file;
    size_t scan_start;       /* Of the first scan's coded data. */
    size_t refinement_start; /* Of the scan that is being read, if it refines AC coefficients. */
    int orientation;
    media_transfer transfer;
    bool is_baseline;
    bool is_in_scan;    /* The last marker was followed by coded data. */
    bool has_warned;    /* Of anything. */
    bool has_leftovers; /* A scan had bytes that were not needed, and were no padding. */
    bool has_run_out;   /* The file ended before an end marker. */
    bool has_all_rows;
} decoder;

static size_t position_of(const decoder *d) {
    return d->has_run_out ? d->file.size : (size_t)(d->jpeg.src->next_input_byte - d->file.data);
}

static besra_status damaged(const decoder *d) {
    return BESRA_FAIL(d->handler.error, BESRA_ERR_MALFORMED,
                      "the JPEG data is damaged before byte %zu, so parts of the picture would be "
                      "wrong or out of place; get a new copy",
                      position_of(d));
}

/* In a user's words; NULL if the failure is not about the kind of JPEG. */
static const char *unsupported_kind(const struct jpeg_error_mgr *failure) {
    enum { PROCESS_MASK = 3, LOSSLESS = 3, JPEG_LS_FRAME = 0xf7, JPEG_LS_PRESETS = 0xf8 };
    int detail = failure->msg_parm.i[0];
    switch (failure->msg_code) {
    case JERR_SOF_UNSUPPORTED:
        return (detail & PROCESS_MASK) == LOSSLESS ? "a lossless JPEG" : "a hierarchical JPEG";
    case JERR_BAD_PRECISION:
        return detail == 12 ? "a 12-bit JPEG" : "a JPEG whose samples do not have 8 bits";
    case JERR_UNKNOWN_MARKER:
        return detail == JPEG_LS_FRAME || detail == JPEG_LS_PRESETS ? "a JPEG-LS picture" : NULL;
    case JERR_EMPTY_IMAGE: return "a JPEG whose header gives no size";
    case JERR_CONVERSION_NOTIMPL: return "a JPEG that is neither grey, colour nor CMYK";
    case JERR_FRACT_SAMPLE_NOTIMPL: return "a JPEG with fractional chroma subsampling";
    default: return NULL;
    }
}

static besra_status explain(const decoder *d) {
    const struct jpeg_error_mgr *failure = &d->handler.base;
    besra_error *error = d->handler.error;
    if (failure->msg_code == JERR_OUT_OF_MEMORY) return BESRA_OUT_OF_MEMORY(error);
    if (d->has_run_out) return media_cut_short("JPEG", d->file, error);
    const char *kind = unsupported_kind(failure);
    bool has_begun = d->jpeg.input_scan_number > 1 || d->jpeg.input_iMCU_row > 0;
    if (kind && !has_begun)
        return BESRA_FAIL(error, BESRA_ERR_UNSUPPORTED,
                          "is %s, which is not read; convert it to PNG or to an ordinary JPEG",
                          kind);
    if (failure->msg_code == JERR_IMAGE_TOO_BIG)
        return BESRA_FAIL(error, BESRA_ERR_UNSUPPORTED,
                          "has %u x %u pixels; a JPEG may have at most %ld a side",
                          d->jpeg.image_width, d->jpeg.image_height, JPEG_MAX_DIMENSION);
    if (d->scan_start) return damaged(d);
    char text[JMSG_LENGTH_MAX];
    failure->format_message((j_common_ptr)&d->jpeg, text);
    return BESRA_FAIL(error, BESRA_ERR_MALFORMED, "the JPEG header is damaged (%s); get a new copy",
                      text);
}

static void stop_decoding(j_common_ptr codec) {
    decoder *d = (decoder *)codec->err;
    d->handler.status = d->has_all_rows ? BESRA_OK : explain(d);
    longjmp(d->handler.escape, 1);
}

/* Whether the `count` bytes that libjpeg has just skipped are zeros that no MCU reached into. */
static bool is_zero_padding(const decoder *d, size_t count) {
    size_t end = position_of(d);
    size_t zeros = 0;
    while (zeros < end && d->file.data[end - zeros - 1] == 0) zeros++;
    return zeros >= count && zeros <= count + READ_AHEAD;
}

/* A scan that refines AC coefficients can fall back into step after a lost sector, without a
 * warning. But it cannot spell a long run of zeros, unless they pad its end. */
static bool has_lost_refinements(const decoder *d) {
    const uint8_t *data = d->file.data;
    size_t end = position_of(d) - 2; /* Without the next marker. */
    while (end > d->refinement_start && (data[end - 1] == 0 || data[end - 1] == 0xff)) end--;
    return media_jpeg_has_zero_run(
        (besra_bytes){data + d->refinement_start, end - d->refinement_start});
}

/* Each marker gives at least one trace. */
static void follow_trace(decoder *d, int code) {
    enum { BASELINE_FRAME = 0xc0 };
    d->is_in_scan = code == JTRC_SOS_PARAMS || code == JTRC_RST;
    if (code == JTRC_SOF) d->is_baseline = d->handler.base.msg_parm.i[0] == BASELINE_FRAME;
    if (code == JTRC_RST) return;
    if (d->refinement_start && has_lost_refinements(d)) stop_decoding((j_common_ptr)&d->jpeg);
    bool refines =
        code == JTRC_SOS_PARAMS && d->jpeg.progressive_mode && d->jpeg.Ss > 0 && d->jpeg.Ah > 0;
    d->refinement_start = refines && !d->has_run_out ? position_of(d) : 0;
}

static void weigh_message(j_common_ptr codec, int level) {
    decoder *d = (decoder *)codec->err;
    int code = codec->err->msg_code;
    if (level >= 0) {
        follow_trace(d, code);
        return;
    }
    d->has_warned = true;
    switch (code) {
    case JWRN_JPEG_EOF: d->has_run_out = true; break;
    case JWRN_EXTRANEOUS_DATA:
        if (d->is_in_scan && !is_zero_padding(d, (size_t)codec->err->msg_parm.i[0]))
            d->has_leftovers = true;
        break;
    case JWRN_ADOBE_XFORM:
    case JWRN_JFIF_MAJOR:
    case JWRN_NOT_SEQUENTIAL: break; /* Harmless oddities of headers. */
    default: stop_decoding(codec);
    }
}

static void read_metadata(decoder *d) {
    enum { ICC_SEQUENCE_NUMBER = 12, ICC_HEADER = 14 };
    besra_bytes exif = {0};
    for (jpeg_saved_marker_ptr marker = d->jpeg.marker_list; marker; marker = marker->next) {
        besra_bytes body = {marker->data, marker->data_length};
        if (!exif.size && marker->marker == APP1 && media_text_at(body, 0, "Exif")) exif = body;
        if (body.size > ICC_HEADER && media_text_at(body, 0, "ICC_PROFILE") &&
            body.data[ICC_SEQUENCE_NUMBER] == 1)
            d->transfer = media_transfer_of_icc(
                (besra_bytes){body.data + ICC_HEADER, body.size - ICC_HEADER});
    }
    d->handler.status = media_exif_orientation(exif, &d->orientation, d->handler.error);
}

/* Call jpeg_destroy_decompress afterwards in any case. */
static besra_status read_header(decoder *d, besra_bytes file, besra_error *error) {
    *d = (decoder){.handler.error = error, .file = file};
    d->jpeg.err = jpeg_std_error(&d->handler.base);
    d->handler.base.error_exit = stop_decoding;
    d->handler.base.emit_message = weigh_message;
    if (setjmp(d->handler.escape)) return d->handler.status;
    jpeg_create_decompress(&d->jpeg);
    jpeg_mem_src(&d->jpeg, file.data, file.size);
    jpeg_save_markers(&d->jpeg, APP1, UINT16_MAX);
    jpeg_save_markers(&d->jpeg, APP2, UINT16_MAX);
    jpeg_read_header(&d->jpeg, TRUE);
    d->scan_start = position_of(d);
    read_metadata(d);
    return d->handler.status;
}

/* False unless the picture is one sequential scan with Huffman codes. */
static bool describe_scan(const decoder *d, media_jpeg_scan *scan) {
    const struct jpeg_decompress_struct *jpeg = &d->jpeg;
    if (jpeg->progressive_mode || jpeg->arith_code || jpeg->comps_in_scan != jpeg->num_components)
        return false;
    bool is_interleaved = jpeg->num_components > 1;
    int64_t mcu_width = (int64_t)DCTSIZE * (is_interleaved ? jpeg->max_h_samp_factor : 1);
    int64_t mcu_height = (int64_t)DCTSIZE * (is_interleaved ? jpeg->max_v_samp_factor : 1);
    *scan = (media_jpeg_scan){.data = {d->file.data + d->scan_start, d->file.size - d->scan_start},
                              .mcu_count = (size_t)(besra_ceil_div(jpeg->image_width, mcu_width) *
                                                    besra_ceil_div(jpeg->image_height, mcu_height)),
                              .restart_interval = jpeg->restart_interval};
    _Static_assert(offsetof(JHUFF_TBL, huffval) == offsetof(JHUFF_TBL, bits) + 17, "as in DHT");
    for (size_t i = 0; i < MEDIA_JPEG_TABLE_IDS; i++) {
        if (jpeg->dc_huff_tbl_ptrs[i]) scan->dc_tables[i] = jpeg->dc_huff_tbl_ptrs[i]->bits + 1;
        if (jpeg->ac_huff_tbl_ptrs[i]) scan->ac_tables[i] = jpeg->ac_huff_tbl_ptrs[i]->bits + 1;
    }
    for (int i = 0; i < jpeg->comps_in_scan; i++) {
        const jpeg_component_info *component = jpeg->cur_comp_info[i];
        int blocks = is_interleaved ? component->h_samp_factor * component->v_samp_factor : 1;
        for (; blocks > 0; blocks--, scan->block_count++) {
            if (scan->block_count == MEDIA_JPEG_MAX_BLOCKS ||
                BESRA_MAX(component->dc_tbl_no, component->ac_tbl_no) >= MEDIA_JPEG_TABLE_IDS)
                return false;
            scan->blocks[scan->block_count].dc_table = (uint8_t)component->dc_tbl_no;
            scan->blocks[scan->block_count].ac_table = (uint8_t)component->ac_tbl_no;
        }
    }
    return true;
}

/* Whether every bit of every coefficient of every component has had its scan. */
static bool has_all_scans(const struct jpeg_decompress_struct *jpeg) {
    for (int c = 0; c < jpeg->num_components; c++) {
        if (!jpeg->comp_info[c].quant_table) return false;
        for (size_t i = 0; jpeg->progressive_mode && i < DCTSIZE2; i++)
            if (jpeg->coef_bits[c][i] != 0) return false;
    }
    return true;
}

/* Adobe's files hold each ink inverted. */
static void inks_to_rgb(const uint8_t *inks, uint8_t *rgb, size_t width, bool is_inverted) {
    int flip = is_inverted ? 0 : UINT8_MAX;
    for (size_t x = 0; x < width; x++, inks += INKS)
        for (size_t c = 0; c < MEDIA_RGB_BYTES; c++)
            *rgb++ = (uint8_t)(((inks[c] ^ flip) * (inks[3] ^ flip) + UINT8_MAX / 2) / UINT8_MAX);
}

static besra_status read_rows(decoder *d, const besra_picture *picture) {
    if (setjmp(d->handler.escape)) return d->handler.status;
    struct jpeg_decompress_struct *jpeg = &d->jpeg;
    bool has_inks = jpeg->num_components == INKS;
    jpeg->out_color_space = has_inks ? JCS_CMYK : JCS_RGB;
    jpeg_start_decompress(jpeg);
    JSAMPARRAY inks =
        jpeg->mem->alloc_sarray((j_common_ptr)jpeg, JPOOL_IMAGE, picture->width * INKS, 1);
    for (size_t y = 0; y < picture->height; y++) {
        JSAMPROW row = media_pixel(picture, 0, y);
        jpeg_read_scanlines(jpeg, has_inks ? inks : &row, 1);
        if (has_inks) inks_to_rgb(inks[0], row, picture->width, jpeg->saw_Adobe_marker);
    }
    return BESRA_OK;
}

/* The search for the end marker is what finds bytes that are left over. */
static void read_to_end(decoder *d) {
    d->has_all_rows = true;
    if (!setjmp(d->handler.escape)) jpeg_finish_decompress(&d->jpeg);
}

static besra_status check_coded_data(decoder *d) {
    /* An arithmetic decoder cannot tell that its data ran out. */
    if (d->has_run_out && (d->jpeg.arith_code || !has_all_scans(&d->jpeg)))
        return media_cut_short("JPEG", d->file, d->handler.error);
    /* What seemed stray bytes was a scan that had lost its header. */
    if (d->has_warned && !has_all_scans(&d->jpeg)) return damaged(d);
    media_jpeg_scan scan;
    bool can_check = describe_scan(d, &scan);
    besra_bytes decoded = {d->file.data + d->scan_start, position_of(d) - d->scan_start};
    /* Lost sectors can decode to the right number of MCUs by chance. */
    bool has_doubt =
        can_check && media_jpeg_has_zero_run(decoded) && !media_jpeg_may_have_zero_run(&scan);
    read_to_end(d);
    if (!has_doubt && !d->has_leftovers) return BESRA_OK;
    if (can_check && media_jpeg_check_scan(&scan, &(size_t){0}) != MEDIA_SCAN_DAMAGED)
        return BESRA_OK;
    return damaged(d);
}

static besra_status check_nothing_follows(besra_bytes file, size_t end, besra_error *error) {
    size_t next = media_past_padding(file, end);
    if (media_text_at(file, next, "\xff\xd8\xff") && media_jpeg_is_stream(file))
        return BESRA_FAIL(error, BESRA_ERR_UNSUPPORTED,
                          "holds several frames, where one JPEG picture was expected; name it "
                          ".mjpeg, to have it read as a video");
    bool is_other =
        media_text_at(file, next, "\x89PNG") || media_text_at(file, next + 8, "WEBPVP8");
    if (is_other && !media_jpeg_lists_attachments(file))
        return BESRA_FAIL(error, BESRA_ERR_UNSUPPORTED,
                          "holds another picture after its first; give each a file of its own");
    return BESRA_OK;
}

static besra_status decode(decoder *d, besra_picture *picture, besra_error *error) {
    BESRA_TRY(media_picture_allocate(picture, d->jpeg.image_width, d->jpeg.image_height, error));
    BESRA_TRY(read_rows(d, picture));
    BESRA_TRY(check_coded_data(d));
    BESRA_TRY(check_nothing_follows(d->file, position_of(d), error));
    BESRA_TRY(media_apply_transfer(picture, d->transfer, error));
    return media_turn_upright(picture, d->orientation, error);
}

besra_status media_decode_jpeg(besra_bytes file, const media_range *range, besra_picture *picture,
                               besra_error *error) {
    decoder d;
    besra_status status = read_header(&d, file, error);
    if (status == BESRA_OK)
        status = media_check_max_pixels(range, d.jpeg.image_width, d.jpeg.image_height, error);
    if (status == BESRA_OK) status = decode(&d, picture, error);
    jpeg_destroy_decompress(&d.jpeg);
    return status;
}

besra_status media_jpeg_measure(besra_bytes file, uint32_t *width, uint32_t *height,
                                besra_error *error) {
    decoder d;
    besra_status status = read_header(&d, file, error);
    bool is_transposed = d.orientation >= MEDIA_FIRST_TRANSPOSED;
    *width = is_transposed ? d.jpeg.image_height : d.jpeg.image_width;
    *height = is_transposed ? d.jpeg.image_width : d.jpeg.image_height;
    jpeg_destroy_decompress(&d.jpeg);
    return status;
}

/* Three components, numbered as JFIF does, with chroma at 4:4:4, 4:2:2 or 4:2:0. */
static bool has_plain_header(const decoder *d) {
    const struct jpeg_decompress_struct *jpeg = &d->jpeg;
    if (!d->is_baseline || d->has_warned || d->orientation != MEDIA_UPRIGHT ||
        d->transfer.kind != MEDIA_TRANSFER_DISPLAY || jpeg->jpeg_color_space != JCS_YCbCr ||
        jpeg->data_precision != 8 || jpeg->comps_in_scan != 3 || jpeg->Ss != 0 ||
        jpeg->Se != DCTSIZE2 - 1 || jpeg->Ah != 0 || jpeg->Al != 0)
        return false;
    for (int c = 0; c < 3; c++) {
        const jpeg_component_info *component = jpeg->cur_comp_info[c];
        if (component->component_id != c + 1 || component->component_index != c ||
            component->h_samp_factor > (c == 0 ? 2 : 1) ||
            component->v_samp_factor > component->h_samp_factor ||
            component->quant_tbl_no >= NUM_QUANT_TBLS ||
            !jpeg->quant_tbl_ptrs[component->quant_tbl_no])
            return false;
    }
    return true;
}

bool media_jpeg_is_plain(besra_bytes *file, size_t max_pixels, uint32_t *width, uint32_t *height) {
    if (!media_text_at(*file, 0, "\xff\xd8\xff")) return false;
    decoder d;
    media_jpeg_scan scan;
    size_t scan_size = 0;
    bool is_plain = read_header(&d, *file, NULL) == BESRA_OK && has_plain_header(&d) &&
                    (size_t)d.jpeg.image_width * d.jpeg.image_height <= max_pixels &&
                    describe_scan(&d, &scan) &&
                    media_jpeg_check_scan(&scan, &scan_size) == MEDIA_SCAN_EXACT &&
                    check_nothing_follows(*file, d.scan_start + scan_size, NULL) == BESRA_OK;
    if (is_plain) file->size = d.scan_start + scan_size;
    *width = d.jpeg.image_width;
    *height = d.jpeg.image_height;
    jpeg_destroy_decompress(&d.jpeg);
    return is_plain;
}

static void stop_encoding(j_common_ptr codec) {
    error_handler *handler = (error_handler *)codec->err;
    char text[JMSG_LENGTH_MAX];
    handler->base.format_message(codec, text);
    bool is_too_big = handler->base.msg_code == JERR_IMAGE_TOO_BIG;
    handler->status =
        BESRA_FAIL(handler->error, is_too_big ? BESRA_ERR_UNSUPPORTED : BESRA_ERR_MEMORY,
                   "the JPEG could not be made: %s", text);
    longjmp(handler->escape, 1);
}

static void write_rows(struct jpeg_compress_struct *jpeg, FILE *file, const besra_samples *rgb) {
    if (setjmp(((error_handler *)jpeg->err)->escape)) return;
    jpeg_create_compress(jpeg);
    jpeg_stdio_dest(jpeg, file);
    jpeg->image_width = rgb->width;
    jpeg->image_height = rgb->height;
    jpeg->input_components = MEDIA_RGB_BYTES;
    jpeg->in_color_space = JCS_RGB;
    jpeg_set_defaults(jpeg);
    jpeg_set_quality(jpeg, QUALITY, TRUE);
    /* Colour at full resolution keeps small labels sharp. */
    jpeg->comp_info[0].h_samp_factor = jpeg->comp_info[0].v_samp_factor = 1;
    jpeg_start_compress(jpeg, TRUE);
    size_t stride = (size_t)rgb->width * MEDIA_RGB_BYTES;
    for (size_t y = 0; y < rgb->height; y++)
        jpeg_write_scanlines(jpeg, &(JSAMPROW){(JSAMPROW)rgb->data + y * stride}, 1);
    jpeg_finish_compress(jpeg);
}

besra_status media_encode_jpeg(FILE *file, const besra_samples *rgb, besra_error *error) {
    error_handler handler = {.error = error};
    struct jpeg_compress_struct jpeg = {.err = jpeg_std_error(&handler.base)};
    handler.base.error_exit = stop_encoding;
    write_rows(&jpeg, file, rgb);
    jpeg_destroy_compress(&jpeg);
    return handler.status;
}
