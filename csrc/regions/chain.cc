// The chain energy's exact maximum, by dynamic programming over each word's region.
#include <algorithm>
#include <vector>

#include "../guard.h"
#include "../regions.h"

int ec_align_words(const float* scores, int words, int regions, float beta, int* chosen) {
  if (words < 1 || regions < 1 || !(beta >= 0)) return EC_BAD_ARGUMENT;
  return ec::guarded([&] {
    std::vector<double> best(scores,
                             scores + regions);  // of the words so far, by the last's region
    std::vector<int> before(static_cast<size_t>(words) * regions);
    const auto leader = [&] {
      return static_cast<int>(std::max_element(best.begin(), best.end()) - best.begin());
    };
    for (size_t word = 1; word < static_cast<size_t>(words); ++word) {
      // A word stays with its neighbour, or else follows the best of all: nothing else can win.
      const int top = leader();
      const double moving = best[top];
      for (int region = 0; region < regions; ++region) {
        const double staying = best[region] + beta;
        before[word * regions + region] = staying >= moving ? region : top;
        best[region] = std::max(staying, moving) + scores[word * regions + region];
      }
    }
    chosen[words - 1] = leader();
    for (size_t word = words - 1; word > 0; --word)
      chosen[word - 1] = before[word * regions + chosen[word]];
    return words;
  });
}
