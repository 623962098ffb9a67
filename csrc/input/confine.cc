// Keeps a model folder to itself: no name, link or graph in it may lead to another file or to code.
#include <algorithm>
#include <cstdio>
#include <filesystem>
#include <set>

#include "../guard.h"
#include "onnx_file.h"

namespace {

namespace fs = std::filesystem;
using ec::BadModel;

constexpr std::uintmax_t kLargestJson = 64 << 20;

bool is_plain(const std::string& name) {
  const fs::path path(name);
  const auto is_odd = [](const fs::path& part) {
    return part == "." || part == ".." || part == "";
  };
  return path.is_relative() && !name.empty() && name.find('\\') == name.npos &&
         std::none_of(path.begin(), path.end(), is_odd);
}

void check(const fs::path& root, const std::string& name, const std::set<std::string>& listed) {
  if (!is_plain(name)) throw BadModel("this name leads outside the model's folder");
  const fs::path file = root / name;
  std::error_code absent;
  const fs::path target = fs::canonical(file, absent);
  if (absent) return;  // whoever needs the file says so
  if (std::mismatch(root.begin(), root.end(), target.begin(), target.end()).first != root.end())
    throw BadModel("it links to a file outside the model's folder (`cp -rL` makes a whole copy)");
  if (!fs::is_regular_file(target)) throw BadModel("it is not a regular file");
  if (file.extension() == ".json" && fs::file_size(target) > kLargestJson)
    throw BadModel("it is over the limit of 64 MiB");
  if (file.extension() != ".onnx") return;
  // Runtimes differ in whether they look for a linked graph's weights beside the link or its
  // target.
  if (target.parent_path() != fs::canonical(file.parent_path()))
    throw BadModel("it links to a graph in another folder");
  for (const std::string& weights : ec::read_onnx(target).external_files) {
    if (!is_plain(weights) || !listed.count((fs::path(name).parent_path() / weights).string()))
      throw BadModel("it reads " + weights + ", which is not a file of this model");
  }
}

}  // namespace

int ec_confine_folder(const char* folder, const char* const* names, int count, char* why,
                      int size) {
  if (count < 0 || size < 1) return EC_BAD_ARGUMENT;
  return ec::guarded([&] {
    const std::set<std::string> listed(names, names + count);
    for (const std::string& name : listed) {
      std::string cause;
      try {
        check(fs::canonical(folder), name, listed);
        continue;
      } catch (const BadModel& refusal) {
        cause = refusal.what();
      } catch (const fs::filesystem_error& error) {
        cause = error.code().message();
      }
      std::string line = name.substr(0, 200) + ": " + cause;
      std::replace_if(line.begin(), line.end(), [](unsigned char c) { return c < ' '; }, '?');
      std::snprintf(why, size, "%s", line.c_str());
      return 1;
    }
    return 0;
  });
}
