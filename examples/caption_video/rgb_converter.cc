#include "rgb_converter.h"

#include <cstdlib>

namespace {

using std::to_string;
constexpr char kFailure[] = "cannot convert its pictures to RGB";

const uint8_t* side_data(const AVStream& stream, AVPacketSideDataType type) {
#if LIBAVCODEC_VERSION_INT >= AV_VERSION_INT(60, 31, 0)  // FFmpeg 6.1
  const AVPacketSideData* found = av_packet_side_data_get(
      stream.codecpar->coded_side_data, stream.codecpar->nb_coded_side_data, type);
  return found ? found->data : nullptr;
#else
  return av_stream_get_side_data(&stream, type, nullptr);
#endif
}

// A clean aperture, or Matroska's crop. FFmpeg reads them from 7.1 on.
std::string crop_filter([[maybe_unused]] const AVFrame& frame,
                        [[maybe_unused]] const AVStream& stream) {
#if LIBAVCODEC_VERSION_INT >= AV_VERSION_INT(61, 19, 0)
  if (const uint8_t* edges = side_data(stream, AV_PKT_DATA_FRAME_CROPPING)) {
    const int64_t top = AV_RL32(edges), left = AV_RL32(edges + 8);
    const int64_t height = frame.height - top - AV_RL32(edges + 4);
    const int64_t width = frame.width - left - AV_RL32(edges + 12);
    if (width > 0 && height > 0) {
      return "crop=" + to_string(width) + ":" + to_string(height) + ":" + to_string(left) + ":" +
             to_string(top) + ",";
    }
  }
#endif
  return "";
}

// To RGB with BT.709's primaries. Fills in the tags that the frame lacks and the filters need.
std::string colour_filters(AVFrame& frame) {
  if (frame.colorspace == AVCOL_SPC_RESERVED) frame.colorspace = AVCOL_SPC_UNSPECIFIED;
  const AVColorPrimaries primaries = frame.color_primaries;
  const bool hdr =
      frame.color_trc == AVCOL_TRC_SMPTE2084 || frame.color_trc == AVCOL_TRC_ARIB_STD_B67;
  const bool wide = primaries == AVCOL_PRI_BT2020 || primaries == AVCOL_PRI_SMPTE431 ||
                    primaries == AVCOL_PRI_SMPTE432;
  const bool odd_matrix =
      frame.colorspace == AVCOL_SPC_YCGCO || frame.colorspace >= AVCOL_SPC_BT2020_CL;
  // The scaler takes the usual matrices and the range from the frame.
  if (!hdr && !wide && !odd_matrix) return "scale=flags=bilinear,format=rgb24";

  if (!avfilter_get_by_name("zscale"))
    throw std::runtime_error("its colours need an FFmpeg that was built with libzimg");
  if (frame.colorspace == AVCOL_SPC_UNSPECIFIED) frame.colorspace = AVCOL_SPC_SMPTE170M;
  if (!wide) frame.color_primaries = hdr ? AVCOL_PRI_BT2020 : AVCOL_PRI_BT709;
  if (!hdr) frame.color_trc = AVCOL_TRC_BT709;
  // Floats are slow, so it first shrinks to twice the backbone's side. The curve is Python's: white
  // is 203 cd/m², and the peak 1,000.
  return std::string(
             "zscale=w='min(iw,448)':h='min(ih,448)':t=linear:npl=203:agamma=0,format=gbrpf32le,") +
         "zscale=p=bt709," + (hdr ? "tonemap=mobius:param=0.6:peak=4.926:desat=0," : "") +
         "zscale=t=bt709,format=gbrp,format=rgb24";
}

std::string upright_filters(const AVFrame& frame, const AVStream& stream) {
  const AVFrameSideData* own = av_frame_get_side_data(&frame, AV_FRAME_DATA_DISPLAYMATRIX);
  const auto* matrix = reinterpret_cast<const int32_t*>(
      own ? own->data : side_data(stream, AV_PKT_DATA_DISPLAYMATRIX));
  if (!matrix) return "";
  // The display matrix takes the stored (x, y) to (a x + c y, b x + d y).
  const int64_t a = matrix[0], b = matrix[1], c = matrix[3], d = matrix[4];
  const bool turned = std::abs(b) > std::abs(a);
  std::string filters = turned ? ",transpose=cclock_flip" : "";
  if ((turned ? c : a) < 0) filters += ",hflip";
  if ((turned ? b : d) < 0) filters += ",vflip,copy";  // vflip alone gives a negative stride
  return filters;
}

}  // namespace

void RgbConverter::build(const std::string& description) {
  graph_.reset(allocated(avfilter_graph_alloc()));
  graph_->nb_threads = 1;
  check(avfilter_graph_parse_ptr(graph_.get(), description.c_str(), nullptr, nullptr, nullptr),
        kFailure);
  check(avfilter_graph_config(graph_.get(), nullptr), kFailure);
  source_ = avfilter_graph_get_filter(graph_.get(), "buffer@in");
  sink_ = avfilter_graph_get_filter(graph_.get(), "buffersink@out");
  description_ = description;
}

const AVFrame& RgbConverter::convert(AVFrame& frame, const AVStream& stream) {
  const std::string filters =
      crop_filter(frame, stream) + colour_filters(frame) + upright_filters(frame, stream);
  std::string source = "buffer@in=time_base=1/1:video_size=" + to_string(frame.width) + "x" +
                       to_string(frame.height) + ":pix_fmt=" + to_string(frame.format);
#if LIBAVFILTER_VERSION_MAJOR >= 10  // FFmpeg 7
  source += ":colorspace=" + to_string(frame.colorspace) + ":range=" + to_string(frame.color_range);
#endif
  // A stream may change its size or its colours part way.
  const std::string description = source + "," + filters + ",buffersink@out";
  if (description != description_) build(description);
  av_frame_unref(rgb_.get());
  check(av_buffersrc_add_frame(source_, &frame), kFailure);
  check(av_buffersink_get_frame(sink_, rgb_.get()), kFailure);
  return *rgb_;
}
