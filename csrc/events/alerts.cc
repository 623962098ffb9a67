// When a live match begins and ends. Both are cumulative sums (CUSUM) of how far each sample's
// log-odds are from the threshold's, so a plain case is decided at once and a marginal one never
// flaps.
#include <algorithm>
#include <cmath>

#include "../live.h"

namespace {

// In log-odds beyond the threshold: with the default, confidences of 0.8, 0.43 and 0.29.
constexpr double kPlainlyThere = 1.386, kHardlyGone = 0.3, kPlainlyGone = 0.9;
// In seconds. A match ends after so long plainly gone, or so long below the threshold at all.
constexpr double kGoneFor = 2.5, kFadedFor = 20;
constexpr double kThereFor = 2;  // what is only just there must stay so long

double log_odds(double chance) {
  chance = std::clamp(chance, 1e-6, 1 - 1e-6);
  return std::log(chance / (1 - chance));
}

}  // namespace

int ec_alert_step(ec_alert* alert, double confidence, int rows, double cut) {
  ec_alert& a = *alert;
  if (rows < 0 || !(a.fps > 0) || std::isnan(confidence)) return EC_BAD_ARGUMENT;
  const double start = cut >= 0 ? cut : a.rows / a.fps;
  const double moment = std::max((a.rows + rows - 0.5) / a.fps, start);
  const double margin = log_odds(confidence) - log_odds(a.min_confidence);
  a.rows += rows;
  a.is_best = 0;
  if (margin >= 0) {
    const bool is_first = !a.is_on && !a.streak;
    if (is_first) a.start = start, a.evidence = 0;
    if ((a.is_best = is_first || confidence > a.confidence)) a.confidence = confidence;
    a.end = moment, a.doubt = 0;
    if (a.is_on) return 0;
    a.streak += std::max(rows, 1), a.evidence += margin;
    a.is_on = !rows || a.evidence >= kPlainlyThere || a.streak >= kThereFor * a.fps;
    return a.is_on ? EC_ALERT_BEGIN : 0;
  }
  a.streak = 0;
  if (!a.is_on) return 0;
  if (!a.doubt) a.end = start;
  const double gone = (-margin - kHardlyGone) / (kPlainlyGone - kHardlyGone);
  a.doubt += std::clamp(gone, kGoneFor / kFadedFor, 1.0) * std::max<double>(rows, 0.5) / a.fps;
  a.is_on = a.doubt < kGoneFor;
  return a.is_on ? 0 : EC_ALERT_END;
}

int ec_alert_finish(ec_alert* alert, double duration) {
  const int change = alert->is_on ? EC_ALERT_END : 0;
  if (!alert->doubt) alert->end = std::max(duration, alert->start);
  alert->is_on = alert->is_best = alert->rows = alert->streak = 0;
  return change;
}
