/* FFmpeg's functions, from the same major versions as the headers. They are loaded on first use,
 * since linking them would slow every start of the program. */
#ifndef MEDIA_FFMPEG_H
#define MEDIA_FFMPEG_H

#include <libavcodec/avcodec.h>
#include <libavformat/avformat.h>
#include <libavutil/adler32.h>
#include <libavutil/hwcontext.h>
#include <libavutil/pixdesc.h>
#include <libswscale/swscale.h>
#include <stdbool.h>

#include "base/library.h"

#define MEDIA_FFMPEG_CALLS(X)                                                                      \
    X(av_adler32_update)                                                                           \
    X(av_buffer_unref)                                                                             \
    X(av_d2q)                                                                                      \
    X(av_dict_free)                                                                                \
    X(av_dict_get)                                                                                 \
    X(av_dict_set)                                                                                 \
    X(av_dict_set_int)                                                                             \
    X(av_find_best_stream)                                                                         \
    X(av_find_input_format)                                                                        \
    X(av_frame_alloc)                                                                              \
    X(av_frame_clone)                                                                              \
    X(av_frame_copy_props)                                                                         \
    X(av_frame_free)                                                                               \
    X(av_frame_get_buffer)                                                                         \
    X(av_frame_get_side_data)                                                                      \
    X(av_frame_make_writable)                                                                      \
    X(av_freep)                                                                                    \
    X(av_guess_frame_rate)                                                                         \
    X(av_guess_sample_aspect_ratio)                                                                \
    X(av_hwdevice_ctx_alloc)                                                                       \
    X(av_hwdevice_ctx_init)                                                                        \
    X(av_hwframe_ctx_alloc)                                                                        \
    X(av_hwframe_ctx_init)                                                                         \
    X(av_hwframe_get_buffer)                                                                       \
    X(av_hwframe_transfer_data)                                                                    \
    X(av_interleaved_write_frame)                                                                  \
    X(av_log_set_level)                                                                            \
    X(av_malloc)                                                                                   \
    X(av_packet_alloc)                                                                             \
    X(av_packet_free)                                                                              \
    X(av_packet_move_ref)                                                                          \
    X(av_packet_rescale_ts)                                                                        \
    X(av_packet_unref)                                                                             \
    X(av_pix_fmt_desc_get)                                                                         \
    X(av_probe_input_buffer2)                                                                      \
    X(av_probe_input_format3)                                                                      \
    X(av_read_frame)                                                                               \
    X(av_strerror)                                                                                 \
    X(av_write_trailer)                                                                            \
    X(avcodec_alloc_context3)                                                                      \
    X(avcodec_find_decoder)                                                                        \
    X(avcodec_find_decoder_by_name)                                                                \
    X(avcodec_find_encoder_by_name)                                                                \
    X(avcodec_free_context)                                                                        \
    X(avcodec_get_hw_config)                                                                       \
    X(avcodec_get_name)                                                                            \
    X(avcodec_open2)                                                                               \
    X(avcodec_parameters_from_context)                                                             \
    X(avcodec_parameters_to_context)                                                               \
    X(avcodec_receive_frame)                                                                       \
    X(avcodec_receive_packet)                                                                      \
    X(avcodec_send_frame)                                                                          \
    X(avcodec_send_packet)                                                                         \
    X(avformat_alloc_context)                                                                      \
    X(avformat_alloc_output_context2)                                                              \
    X(avformat_close_input)                                                                        \
    X(avformat_find_stream_info)                                                                   \
    X(avformat_free_context)                                                                       \
    X(avformat_network_init)                                                                       \
    X(avformat_new_stream)                                                                         \
    X(avformat_open_input)                                                                         \
    X(avformat_write_header)                                                                       \
    X(avio_alloc_context)                                                                          \
    X(avio_close)                                                                                  \
    X(avio_context_free)                                                                           \
    X(avio_size)                                                                                   \
    MEDIA_INDEX_CALLS(X)

#if LIBAVFORMAT_VERSION_MAJOR >= 59
#define MEDIA_INDEX_CALLS(X) X(avformat_index_get_entries_count) X(avformat_index_get_entry)
#else
#define MEDIA_INDEX_CALLS(X)
#endif

#define MEDIA_SWSCALE_CALLS(X)                                                                     \
    X(sws_freeContext)                                                                             \
    X(sws_getCoefficients) X(sws_getContext) X(sws_scale) X(sws_setColorspaceDetails)

typedef struct {
    MEDIA_FFMPEG_CALLS(KIT_LIBRARY_POINTER)
} media_ffmpeg_calls;

typedef struct {
    MEDIA_SWSCALE_CALLS(KIT_LIBRARY_POINTER)
} media_swscale_calls;

#if LIBAVFORMAT_VERSION_MAJOR >= 59
typedef const AVInputFormat media_input_format;
#else
typedef AVInputFormat media_input_format;
#endif

/* Usable once loading has succeeded. */
extern media_ffmpeg_calls ffmpeg;
extern media_swscale_calls swscale;
besra_status media_ffmpeg_load(besra_error *error);
besra_status media_ffmpeg_load_cameras(besra_error *error);

/* FFmpeg has one log for the whole process, and its lines hold addresses, passwords and all. It is
 * turned off, unless the host program uses FFmpeg too. This log_level_offset then keeps our
 * demuxers and codecs out of it. */
enum { MEDIA_FFMPEG_QUIET = 128 };

/* A contrast or saturation of 1, in libswscale's fixed point. */
enum { MEDIA_SWS_UNCHANGED = 1 << 16 };

/* The message is the words, then the cause that FFmpeg's error code stands for. */
besra_status media_ffmpeg_fail(besra_error *error, const char *words, int code);
void media_ffmpeg_free_io(AVIOContext **io);

#endif
