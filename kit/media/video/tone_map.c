#include "media/video/tone_map.h"

#ifdef MEDIA_HAS_TONE_MAPPING

#include <libavfilter/avfilter.h>
#include <libavfilter/buffersink.h>
#include <libavfilter/buffersrc.h>

/* To linear light with SDR's white at 203 cd/m2 (ITU-R BT.2408), and to BT.709's primaries. The
 * Mobius curve leaves shadows and mid-tones as they are, and rolls off the highlights up to
 * 1000 cd/m2. Then to BT.709's transfer function. */
#define FILTERS                                                                                    \
    "zscale=transfer=linear:npl=203,format=gbrpf32le,zscale=primaries=bt709,"                      \
    "tonemap=mobius:param=0.5:desat=0:peak=4.926,zscale=transfer=bt709:range=full,format=gbrp"

#define FILTER_CALLS(X)                                                                            \
    X(av_buffersink_get_frame)                                                                     \
    X(av_buffersrc_add_frame)                                                                      \
    X(avfilter_get_by_name)                                                                        \
    X(avfilter_graph_alloc)                                                                        \
    X(avfilter_graph_config)                                                                       \
    X(avfilter_graph_free)                                                                         \
    X(avfilter_graph_get_filter)                                                                   \
    X(avfilter_graph_parse_ptr)

KIT_LIBRARY(filter, FILTER_CALLS, "libavfilter.so." AV_STRINGIFY(LIBAVFILTER_VERSION_MAJOR),
            "ffmpeg")

struct media_tone_mapper {
    AVFilterGraph *graph;
    AVFilterContext *source, *sink;
    int width, height, format;
    AVFrame *sdr;
};

besra_status media_tone_map_check(besra_error *error) {
    besra_status status = load_filter(error);
    if (status == BESRA_OK &&
        !(filter.avfilter_get_by_name("zscale") && filter.avfilter_get_by_name("tonemap")))
        status = BESRA_FAIL(error, BESRA_ERR_UNSUPPORTED,
                            "the installed FFmpeg lacks the zscale filter (libzimg)");
    if (status != BESRA_OK) besra_error_prefix(error, "is HDR, and cannot be tone-mapped");
    return status;
}

static int build_graph(media_tone_mapper *mapper, const AVFrame *hdr) {
    filter.avfilter_graph_free(&mapper->graph);
    if (!(mapper->graph = filter.avfilter_graph_alloc())) return AVERROR(ENOMEM);
    mapper->graph->nb_threads = 1; /* Frames are converted side by side already. */
    /* zscale takes no odd side with subsampled chroma. */
    bool is_odd = hdr->width % 2 || hdr->height % 2;
    char text[sizeof FILTERS + 160];
    snprintf(text, sizeof text,
             "buffer@in=video_size=%dx%d:pix_fmt=%d:time_base=1/1,%s" FILTERS ",buffersink@out",
             hdr->width, hdr->height, hdr->format, is_odd ? "scale,format=yuv444p16le," : "");
    int code = filter.avfilter_graph_parse_ptr(mapper->graph, text, NULL, NULL, NULL);
    if (code >= 0) code = filter.avfilter_graph_config(mapper->graph, NULL);
    if (code < 0) {
        filter.avfilter_graph_free(&mapper->graph);
        return code;
    }
    mapper->source = filter.avfilter_graph_get_filter(mapper->graph, "buffer@in");
    mapper->sink = filter.avfilter_graph_get_filter(mapper->graph, "buffersink@out");
    mapper->width = hdr->width;
    mapper->height = hdr->height;
    mapper->format = hdr->format;
    return 0;
}

static int run(media_tone_mapper *mapper, const AVFrame *hdr) {
    AVFrame *input = ffmpeg.av_frame_clone(hdr);
    ffmpeg.av_frame_free(&mapper->sdr);
    mapper->sdr = ffmpeg.av_frame_alloc();
    int code = input && mapper->sdr ? 0 : AVERROR(ENOMEM);
    if (code >= 0) {
        /* BT.2100 allows no others. */
        if (input->color_primaries == AVCOL_PRI_UNSPECIFIED)
            input->color_primaries = AVCOL_PRI_BT2020;
        if (input->colorspace == AVCOL_SPC_UNSPECIFIED) input->colorspace = AVCOL_SPC_BT2020_NCL;
        code = filter.av_buffersrc_add_frame(mapper->source, input);
    }
    ffmpeg.av_frame_free(&input);
    return code < 0 ? code : filter.av_buffersink_get_frame(mapper->sink, mapper->sdr);
}

besra_status media_tone_map(media_tone_mapper **mapper, const AVFrame *hdr, const AVFrame **sdr,
                            besra_error *error) {
    BESRA_TRY(media_tone_map_check(error));
    if (!*mapper && !(*mapper = calloc(1, sizeof **mapper))) return BESRA_OUT_OF_MEMORY(error);
    media_tone_mapper *self = *mapper;
    bool fits = self->graph && self->width == hdr->width && self->height == hdr->height &&
                self->format == hdr->format;
    int code = fits ? 0 : build_graph(self, hdr);
    if (code >= 0) code = run(self, hdr);
    if (code < 0) return media_ffmpeg_fail(error, "is HDR, and cannot be tone-mapped", code);
    *sdr = self->sdr;
    return BESRA_OK;
}

void media_tone_mapper_free(media_tone_mapper *mapper) {
    if (!mapper) return;
    filter.avfilter_graph_free(&mapper->graph);
    ffmpeg.av_frame_free(&mapper->sdr);
    free(mapper);
}

#else

besra_status media_tone_map_check(besra_error *error) {
    return BESRA_FAIL(error, BESRA_ERR_UNSUPPORTED,
                      "is HDR, and this build has no tone mapping; install libavfilter-dev, and "
                      "build again");
}

besra_status media_tone_map(media_tone_mapper **mapper, const AVFrame *hdr, const AVFrame **sdr,
                            besra_error *error) {
    (void)mapper;
    *sdr = hdr;
    return media_tone_map_check(error);
}

void media_tone_mapper_free(media_tone_mapper *mapper) { (void)mapper; }

#endif
