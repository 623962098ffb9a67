#include "onnx_file.h"

#include <cstdlib>
#include <fstream>

#include "../guard.h"

namespace ec {
namespace {

// The messages of onnx.proto that can lead to a tensor or an operator. None contains itself here,
// since subgraphs are refused, so the recursion is shallow.
enum Message { kModel, kGraph, kNode, kAttribute, kSparseTensor, kTensor, kEntry, kProgram };

constexpr struct {
  Message parent;
  uint64_t field;
  Message child;
} kChildren[] = {
    {kModel, 7, kGraph},              // graph
    {kModel, 20, kProgram},           // training_info
    {kModel, 25, kProgram},           // functions
    {kGraph, 1, kNode},               // node
    {kGraph, 5, kTensor},             // initializer
    {kGraph, 15, kSparseTensor},      // sparse_initializer
    {kNode, 5, kAttribute},           // attribute
    {kAttribute, 5, kTensor},         // t
    {kAttribute, 6, kProgram},        // g
    {kAttribute, 10, kTensor},        // tensors
    {kAttribute, 11, kProgram},       // graphs
    {kAttribute, 22, kSparseTensor},  // sparse_tensor
    {kAttribute, 23, kSparseTensor},  // sparse_tensors
    {kSparseTensor, 1, kTensor},      // values
    {kSparseTensor, 2, kTensor},      // indices
    {kTensor, 13, kEntry},            // external_data
};
constexpr uint64_t kOperator = 4, kDomain = 7, kKey = 1, kValue = 2;
constexpr uint64_t kDims = 1, kDataType = 2, kName = 8, kRawData = 9;

// What eventcap's graphs use, and the plain arithmetic that other releases of PyTorch's exporter
// may choose instead. Some of a runtime's other operators load a binary or call another program.
constexpr std::string_view kOperators =
    " Abs Add And ArgMax ArgMin Cast CastLike Ceil Clip Concat Constant ConstantOfShape Conv Cos"
    " CumSum DequantizeLinear Div Dropout DynamicQuantizeLinear Einsum Equal Erf Exp Expand Flatten"
    " Floor Gather GatherElements GatherND Gelu Gemm Greater GreaterOrEqual Identity IsInf IsNaN"
    " LayerNormalization Less LessOrEqual Log LogSoftmax LpNormalization LSTM MatMul MatMulInteger"
    " MatMulIntegerToFloat Max MaxPool Min Mod Mul Neg Not Or Pad Pow QuantizeLinear Range"
    " Reciprocal ReduceL2 ReduceLogSumExp ReduceMax ReduceMean ReduceMin ReduceProd ReduceSum Relu"
    " Reshape Round ScatterElements ScatterND SequenceAt Shape Sigmoid Sign Sin Size Slice Softmax"
    " Softplus Split SplitToSequence Sqrt Squeeze Sub Sum Tanh Tile TopK Transpose Trilu Unsqueeze"
    " Where Xor ";
constexpr std::string_view kDomains = "  ai.onnx com.microsoft ";  // the first is the empty name

class Parser {
 public:
  explicit Parser(const std::filesystem::path& path) : file_(path, std::ios::binary) {
    if (!file_) throw BadModel("cannot open it");
    read(kModel, std::filesystem::file_size(path));
  }

  OnnxFile found;

 private:
  static void expect(bool holds) {
    if (!holds) throw BadModel("it is damaged (not an ONNX graph)");
  }

  uint64_t number() {
    uint64_t value = 0;
    for (int shift = 0;; shift += 7) {
      const int byte = file_.get();
      expect(byte >= 0 && shift < 64);
      ++at_;
      value |= static_cast<uint64_t>(byte & 127) << shift;
      if (byte < 128) return value;
    }
  }

  std::string text(uint64_t length) {
    expect(length <= 4096);
    std::string bytes(length, ' ');
    expect(file_.read(bytes.data(), length).good());
    at_ += length;
    return bytes;
  }

  void read(Message kind, uint64_t end) {
    if (kind == kProgram) throw BadModel("it has loops, branches or functions of its own");
    std::string key, value;
    while (at_ < end) {
      // Protobuf would drop a tag's bits past the 32nd, and so read another field than we do.
      const uint64_t tag = number(), field = tag >> 3, wire = tag & 7;
      expect(tag <= UINT32_MAX && (wire <= 2 || wire == 5));
      if (wire == 0) {
        const uint64_t whole = number();
        if (kind == kTensor && field == kDims) tensor_.shape.push_back(whole);
        if (kind == kTensor && field == kDataType) tensor_.type = whole;
        continue;
      }
      const uint64_t length = wire == 2 ? number() : wire == 1 ? 8 : 4;
      expect(at_ <= end && length <= end - at_);
      const uint64_t stop = at_ + length;
      if (wire == 2 && kind == kEntry && (field == kKey || field == kValue)) {
        (field == kKey ? key : value) = text(length);
      } else if (wire == 2 && kind == kAttribute && field == kKey) {
        key = text(length);
      } else if (wire == 5 && kind == kAttribute && key == "epsilon") {
        text(length).copy(reinterpret_cast<char*>(&found.epsilon), sizeof found.epsilon);
      } else if (wire == 2 && kind == kTensor && field == kName) {
        tensor_.name = text(length);
      } else if (wire == 2 && kind == kTensor && field == kRawData) {
        tensor_.offset = at_, tensor_.bytes = length;
      } else if (wire == 2 && kind == kNode && (field == kOperator || field == kDomain)) {
        const std::string name = text(length);
        const std::string_view allowed = field == kOperator ? kOperators : kDomains;
        if (name.find(' ') != name.npos || allowed.find(' ' + name + ' ') == allowed.npos)
          throw BadModel("it uses " + name +
                         ", and an unknown operator can run code from elsewhere");
      } else if (wire == 2) {
        for (const auto& each : kChildren) {
          if (each.parent != kind || each.field != field) continue;
          if (each.child == kTensor) tensor_ = {};
          read(each.child, stop);
          if (kind == kGraph && each.child == kTensor) found.initializers.push_back(tensor_);
        }
      }
      file_.ignore(stop - at_);
      at_ = stop;
    }
    expect(at_ == end);
    if (kind != kEntry) return;
    if (key == "location") found.external_files.insert(tensor_.file = value);
    if (key == "offset") tensor_.offset = std::strtoull(value.c_str(), nullptr, 10);
    if (key == "length") tensor_.bytes = std::strtoull(value.c_str(), nullptr, 10);
  }

  std::ifstream file_;
  uint64_t at_ = 0;
  OnnxTensor tensor_;  // the one being read
};

}  // namespace

OnnxFile read_onnx(const std::filesystem::path& graph) { return Parser(graph).found; }

}  // namespace ec
