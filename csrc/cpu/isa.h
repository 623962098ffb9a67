// What each isa_*.cc compiles. `dot` says that the CPU has an instruction for int8 dot products.
#pragma once

#include "../decoder.h"
#include "../detector.h"
#include "../encoder.h"
#include "../tower.h"
#include "detector_weights.h"
#include "tower_weights.h"

struct ec_decoder {
  virtual ~ec_decoder() = default;
  virtual int step(const ec_attend_args& attend, const ec_advance_args& advance) = 0;
};

struct ec_encoder {
  virtual ~ec_encoder() = default;
  virtual int isab(const ec_isab_args& args) = 0;
  virtual int localizer(const ec_localizer_args& args) = 0;
};

struct ec_tower {
  struct Regions {
    const float* boxes = nullptr;
    int each = 0;  // of a picture
    float* features = nullptr;
  };

  virtual ~ec_tower() = default;
  virtual int embed(const void* inputs, int count, int input_bytes, float* features, int width,
                    Regions regions) = 0;
};

struct ec_detector {
  virtual ~ec_detector() = default;
  virtual int detect(const void* pixels, int count, int size, float* detections, float* classes,
                     int queries) = 0;
};

namespace ec {

struct Compiled {
  decltype(ec_step_kernels::attend) attend;
  decltype(ec_step_kernels::advance) advance;
  ec_decoder* (*decoder)(const ec_decoder_args& args, bool dot);
  ec_decoder* (*cell_decoder)(const ec_cell_args& args, bool dot);
  ec_encoder* (*encoder)(const ec_encoder_args& args, bool dot);
  ec_tower* (*tower)(TowerWeights&& weights, int threads, bool dot);
  ec_detector* (*detector)(DetectorWeights&& weights, int threads, bool dot);
};

extern const Compiled kAvx512, kAvx2, kNeon, kScalar;

}  // namespace ec
