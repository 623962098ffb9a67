cmake_minimum_required(VERSION 3.16)
project(caption_video CXX)

find_package(eventcap REQUIRED)
find_package(PkgConfig REQUIRED)
pkg_check_modules(FFMPEG REQUIRED IMPORTED_TARGET
  libavformat>=59 libavcodec libavfilter libavutil) # FFmpeg 5 or later
add_executable(caption_video main.cc rgb_converter.cc video_file.cc)
target_compile_features(caption_video PRIVATE cxx_std_17)
target_link_libraries(caption_video PRIVATE eventcap::eventcap PkgConfig::FFMPEG)
