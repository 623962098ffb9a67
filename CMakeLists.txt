# Builds libeventcap, the C API. The Python package is built by setup.py and does not need this.
cmake_minimum_required(VERSION 3.24)
file(STRINGS engine/__init__.py version REGEX "^__version__ = ")
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS engine/__init__.py)
string(REGEX MATCH "[0-9.]+" version "${version}")
project(eventcap VERSION ${version} LANGUAGES C CXX)

include(CMakePackageConfigHelpers)
include(GNUInstallDirs)
if(PROJECT_IS_TOP_LEVEL AND NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()

set(ONNXRUNTIME_ROOT "" CACHE PATH "Holds ONNX Runtime's include and lib folders")
set(TENSORRT_ROOT "" CACHE PATH "Holds TensorRT's include and lib folders")

find_package(Threads REQUIRED)
find_package(OpenSSL REQUIRED COMPONENTS Crypto)
find_package(nlohmann_json 3.9 REQUIRED)
find_path(ONNXRUNTIME_INCLUDE_DIR onnxruntime_cxx_api.h HINTS ${ONNXRUNTIME_ROOT}/include
          PATH_SUFFIXES onnxruntime onnxruntime/core/session)
find_library(ONNXRUNTIME_LIBRARY onnxruntime HINTS ${ONNXRUNTIME_ROOT}/lib)
if(NOT ONNXRUNTIME_INCLUDE_DIR OR NOT ONNXRUNTIME_LIBRARY)
  message(FATAL_ERROR "ONNX Runtime was not found; pass -DONNXRUNTIME_ROOT=... (see docs/cpp.md)")
endif()

file(GLOB sources CONFIGURE_DEPENDS
     csrc/cpu/*.cc csrc/cuda/*.cc csrc/events/*.cc csrc/input/*.cc csrc/host/*.cc)
add_library(eventcap SHARED ${sources})
add_library(eventcap::eventcap ALIAS eventcap)
target_include_directories(eventcap PRIVATE csrc PUBLIC
  $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/csrc/include> $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
target_include_directories(eventcap SYSTEM PRIVATE ${ONNXRUNTIME_INCLUDE_DIR})
target_compile_features(eventcap PRIVATE cxx_std_17)
# Without contraction, every instruction set rounds alike.
target_compile_options(eventcap PRIVATE $<$<COMPILE_LANGUAGE:CXX>:-Wall -Wextra -ffp-contract=off>)
target_compile_definitions(eventcap PRIVATE EC_VERSION="${PROJECT_VERSION}" ORT_API_MANUAL_INIT)
target_link_libraries(eventcap PRIVATE
  ${ONNXRUNTIME_LIBRARY} nlohmann_json::nlohmann_json OpenSSL::Crypto Threads::Threads)
set_target_properties(eventcap PROPERTIES
  VERSION ${PROJECT_VERSION} SOVERSION 1
  CXX_VISIBILITY_PRESET hidden VISIBILITY_INLINES_HIDDEN ON INSTALL_RPATH_USE_LINK_PATH ON)
if(NOT APPLE) # hidden visibility alone still lets the standard library's templates out
  target_link_options(eventcap PRIVATE LINKER:--version-script=${PROJECT_SOURCE_DIR}/csrc/host/exports.map)
endif()

# Only the text tower needs it. Without it, locating with one fails and says so.
find_path(SENTENCEPIECE_INCLUDE_DIR sentencepiece_processor.h)
find_library(SENTENCEPIECE_LIBRARY sentencepiece)
if(SENTENCEPIECE_INCLUDE_DIR AND SENTENCEPIECE_LIBRARY)
  target_include_directories(eventcap SYSTEM PRIVATE ${SENTENCEPIECE_INCLUDE_DIR})
  target_link_libraries(eventcap PRIVATE ${SENTENCEPIECE_LIBRARY})
  target_compile_definitions(eventcap PRIVATE EC_WITH_SENTENCEPIECE)
else()
  message(WARNING "SentencePiece was not found, so eventcap_locate cannot use a text tower")
endif()

include(cmake/tensorrt.cmake)

set(package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/eventcap)
install(TARGETS eventcap EXPORT eventcap)
install(DIRECTORY csrc/include/ TYPE INCLUDE)
install(EXPORT eventcap FILE eventcapConfig.cmake NAMESPACE eventcap:: DESTINATION ${package_dir})
write_basic_package_version_file(eventcapConfigVersion.cmake COMPATIBILITY AnyNewerVersion)
install(FILES ${PROJECT_BINARY_DIR}/eventcapConfigVersion.cmake DESTINATION ${package_dir})
file(RELATIVE_PATH include_from_lib ${CMAKE_INSTALL_FULL_LIBDIR} ${CMAKE_INSTALL_FULL_INCLUDEDIR})
configure_file(cmake/eventcap.pc.in eventcap.pc @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/eventcap.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
