// Names the tensors of a tower that was exported without names, by their order in that format.
#pragma once

#include <algorithm>
#include <iterator>
#include <sstream>

#include "../input/onnx_file.h"

namespace ec {

// False if the graph is from before that format, when there was no kernel.
inline bool name_numbered_tensors(std::vector<OnnxTensor>& tensors) {
  const auto numbered = [](const OnnxTensor& each) {
    return each.name.find_first_not_of("t0123456789") == each.name.npos;
  };
  if (tensors.empty() || !std::all_of(tensors.begin(), tensors.end(), numbered)) return true;
  const auto linear = [](const std::string& name) {
    return name + ".weight " + name + ".input_scale " + name + ".weight_scale - - " + name +
           ".bias ";
  };
  const bool text = tensors[0].shape.size() == 2;
  std::string order =
      text ? "token_embedding " : "- - - - patch_embedding.weight patch_embedding.bias ";
  order += "position_embedding rotation ";
  constexpr size_t kEachLayer = 59;
  for (size_t layer = 0; layer < tensors.size() / kEachLayer; ++layer) {
    const std::string at = "encoder.layers." + std::to_string(layer) + ".";
    order += "- - - " + linear(at + "self_attn.q_proj") + linear(at + "self_attn.k_proj") +
             linear(at + "self_attn.v_proj") + "heads_shape - - - - - - - - - " +
             linear(at + "self_attn.out_proj") + "- - - " + linear(at + "mlp.fc1") +
             "- - - - - - - " + linear(at + "mlp.fc2");
  }
  order +=
      text
          ? "unrotation - final_layer_norm.weight final_layer_norm.bias head.weight head.bias -"
          : "unrotation post_layernorm.weight post_layernorm.bias head.probe - head.value.weight - "
            "head.value.bias head.attention.out_proj.weight head.attention.out_proj.bias "
            "head.layernorm.weight head.layernorm.bias head.mlp.fc1.weight head.mlp.fc1.bias "
            "head.mlp.fc2.weight head.mlp.fc2.bias -";
  std::istringstream stream(order);
  const std::vector<std::string> names(std::istream_iterator<std::string>(stream), {});
  if (names.size() != tensors.size()) return false;
  for (size_t i = 0; i < names.size(); ++i) tensors[i].name = names[i];
  return true;
}

}  // namespace ec
