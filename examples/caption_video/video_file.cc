#include "video_file.h"

#include <algorithm>
#include <cstdio>
#include <cstring>
#include <map>

namespace {

// In seconds, as in Python. A picture that is later than the sound by less is not late, and a
// timestamp that goes further back or ahead is that of another recording.
constexpr double kEncoderDelay = 0.1, kJumpBack = 1, kJumpAhead = 60, kLongestFrame = 4 * 3600;
constexpr char kUnreadable[] = "not a video that can be read";

std::string seconds(double time) {
  char text[32];
  std::snprintf(text, sizeof text, "%.1f s", time);
  return text;
}

bool is_poster(const AVStream& stream) {
  if (stream.disposition & AV_DISPOSITION_ATTACHED_PIC || stream.nb_frames == 1) return true;
  const AVDictionaryEntry* tag = av_dict_get(stream.metadata, "DURATION", nullptr, 0);  // Matroska
  int64_t length;
  return tag && av_parse_time(&length, tag->value, 1) >= 0 &&
         length * av_q2d(stream.avg_frame_rate) < 1.5 * AV_TIME_BASE;
}

}  // namespace

VideoFile::VideoFile(const std::string& path) {
  // The name is never a URL, and a playlist gets no protocol with which to open anything else.
  AVIOContext* file = nullptr;
  check(avio_open(&file, ("file:" + path).c_str(), AVIO_FLAG_READ), "cannot open it");
  file_.reset(file);
  AVFormatContext* container = allocated(avformat_alloc_context());
  container->pb = file;
  container->protocol_whitelist = allocated(av_strdup("none"));
  check(avformat_open_input(&container, path.c_str(), nullptr, nullptr), kUnreadable);
  container_.reset(container);
  check(avformat_find_stream_info(container, nullptr), kUnreadable);
  // FFmpeg also takes still images, and draws text files as pictures of a terminal.
  const char* format = container->iformat->name;
  if (av_match_name(format, "image2,tty,bin,xbin,adf,idf") || std::strstr(format, "_pipe"))
    throw std::runtime_error("not a video (it is a still image, or text)");
  open_decoder();
}

void VideoFile::open_decoder() {
  for (unsigned at = 0; at < container_->nb_streams; ++at) {
    AVStream& stream = *container_->streams[at];
    if (is_poster(stream)) stream.disposition &= ~AV_DISPOSITION_DEFAULT;
  }
  const AVCodec* codec = nullptr;
  const int best = av_find_best_stream(container_.get(), AVMEDIA_TYPE_VIDEO, -1, -1, &codec, 0);
  if (best == AVERROR_DECODER_NOT_FOUND)
    throw std::runtime_error("there is no decoder for its picture's codec");
  if (best < 0 || container_->streams[best]->disposition & AV_DISPOSITION_ATTACHED_PIC)
    throw std::runtime_error("not a video (it has no picture)");
  stream_ = container_->streams[best];
  decoder_.reset(allocated(avcodec_alloc_context3(codec)));
  check(avcodec_parameters_to_context(decoder_.get(), stream_->codecpar), kUnreadable);
  decoder_->pkt_timebase = stream_->time_base;
  decoder_->thread_count = 0;  // one a core
  check(avcodec_open2(decoder_.get(), codec, nullptr), kUnreadable);
}

void VideoFile::note_damage(const std::string& cause) {
  if (damage_.empty()) damage_ = "damaged at " + seconds(end_) + " (" + cause + ")";
}

void VideoFile::advance_clock(const AVFrame& frame) {
  const double unit = av_q2d(stream_->time_base);
  double start = end_;  // if it has no timestamp
  if (frame.best_effort_timestamp != AV_NOPTS_VALUE) {
    const double time = frame.best_effort_timestamp * unit;
    if (!end_) {  // a player's clock starts with the earliest stream
      const double earliest = container_->start_time / double{AV_TIME_BASE};
      const bool late = container_->start_time != AV_NOPTS_VALUE && time - earliest > kEncoderDelay;
      // AVI has no presentation times, so there a late picture is only the decoder's delay.
      origin_ = late && container_->iformat->name != std::string("avi") ? earliest : time;
    }
    const double ahead = container_->iformat->flags & AVFMT_TS_DISCONT ? kJumpAhead : kLongestFrame;
    if (time - origin_ < newest_ - kJumpBack || time - origin_ > end_ + ahead)
      origin_ = time - end_;
    start = time - origin_;
  }
  if (start < newest_) return;
#if LIBAVUTIL_VERSION_MAJOR >= 58  // FFmpeg 6
  double length = frame.duration * unit;
#else
  double length = frame.pkt_duration * unit;
#endif
  // In a raw stream of fields, a frame comes with the length of one field.
  if (frame.best_effort_timestamp == AV_NOPTS_VALUE && decoder_->framerate.num > 0)
    length = std::max(length, av_q2d(av_inv_q(decoder_->framerate)));
  if (length <= 0 || length > kLongestFrame) {
    const AVRational rate = av_guess_frame_rate(container_.get(), stream_, nullptr);
    length = rate.num > 0 ? av_q2d(av_inv_q(rate)) : 1 / 25.0;
  }
  newest_ = start, end_ = start + length;
}

// A null packet drains the decoder.
void VideoFile::decode(const AVPacket* packet, const OnFrame& on_frame) {
  if (const int code = avcodec_send_packet(decoder_.get(), packet); code < 0)
    note_damage(error_text(code));
  // An error may be one frame's, with good frames behind it.
  for (int errors = 0; errors < 64;) {
    const int code = avcodec_receive_frame(decoder_.get(), frame_.get());
    if (code == AVERROR(EAGAIN) || code == AVERROR_EOF) return;
    if (code < 0) {
      note_damage(error_text(code)), ++errors;
      continue;
    }
    advance_clock(*frame_);
    const AVFrame& rgb = converter_.convert(*frame_, *stream_);
    on_frame({rgb.data[0], size_t(rgb.width), size_t(rgb.height), size_t(rgb.linesize[0]), newest_,
              end_ - newest_});
  }
}

std::string VideoFile::read(const OnFrame& on_frame) {
  const Owned<AVPacket, av_packet_free> packet(allocated(av_packet_alloc()));
  double reach = 0;  // the last timestamp of any stream
  bool ends_cut = false;
  int64_t position = 0;           // in the file, of the last packet that was decoded
  std::map<int, int64_t> others;  // and of each other video stream's first
  int code;
  for (; (code = av_read_frame(container_.get(), packet.get())) >= 0;
       av_packet_unref(packet.get())) {
    const AVStream& stream = *container_->streams[packet->stream_index];
    const double unit = av_q2d(stream.time_base);
    reach = std::max(reach, (double(std::max(packet->pts, packet->dts)) + packet->duration) * unit);
    ends_cut = packet->flags & AV_PKT_FLAG_CORRUPT;
    if (&stream == stream_) {
      if (packet->size) decode(packet.get(), on_frame);
      position = std::max(position, packet->pos);
    } else if (stream.codecpar->codec_type == AVMEDIA_TYPE_VIDEO && !is_poster(stream)) {
      others.emplace(stream.index, packet->pos);
    }
  }
  decode(nullptr, on_frame);
  if (code != AVERROR_EOF) note_damage(error_text(code));
  if (ends_cut) note_damage("the file is cut short");
  for (const auto& [index, first] : others) {
    if (container_->iformat->flags & AVFMT_TS_DISCONT && first > position)
      note_damage("the picture moves to another stream");
  }
  // A file that is cut between two packets ends quietly.
  const double declared = container_->duration / double{AV_TIME_BASE};
  if (container_->duration_estimation_method == AVFMT_DURATION_FROM_STREAM &&
      std::max(reach, end_) < declared - 1) {
    note_damage("it should last " + seconds(declared));
  }
  if (!end_) throw std::runtime_error("no frame of this video decodes");
  return damage_.empty() ? "" : damage_ + "; using what decodes, up to " + seconds(end_);
}
