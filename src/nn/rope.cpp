#include "nn/rope.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <numbers>

#include "base/fail.h"

namespace simak {
namespace {

using Frequencies = std::vector<float>;

constexpr double kTurn = 2 * std::numbers::pi;

Frequencies geometric(double theta, int dim) {
  Frequencies frequencies;
  for (int i = 0; i < dim; i += 2) {
    frequencies.push_back(1 / std::pow(static_cast<float>(theta), static_cast<float>(i) / static_cast<float>(dim)));
  }
  return frequencies;
}

/// Moves each frequency towards frequency / factor, by `share(index, frequency)`: from 0 (not at all) to 1.
template <class Share>
void interpolate(Frequencies& frequencies, double factor, Share share) {
  for (std::size_t i = 0; i < frequencies.size(); ++i) {
    const double moved = std::clamp<double>(share(i, frequencies[i]), 0, 1);
    frequencies[i] = static_cast<float>(frequencies[i] * (moved / factor + (1 - moved)));
  }
}

void scale_llama3(Frequencies& frequencies, const Config& parameters, int trained) {
  const double low = positive(parameters["low_freq_factor"]);
  const double high = positive(parameters["high_freq_factor"]);
  interpolate(frequencies, positive(parameters["factor"]), [&](std::size_t /*index*/, double frequency) {
    return (high - trained * frequency / kTurn) / (high - low);
  });
}

/// Returns the factor on cosines and sines.
double scale_yarn(Frequencies& frequencies, const Config& parameters, double factor, double theta, int trained) {
  const auto dim = static_cast<double>(2 * frequencies.size());
  const auto index_with = [&](double turns) {
    return dim * std::log(trained / (turns * kTurn)) / (2 * std::log(theta));
  };
  double low = index_with(positive(parameters["beta_fast"], 32));
  double high = index_with(positive(parameters["beta_slow"], 1));
  if (parameters["truncate"].flag(true)) {
    low = std::floor(low);
    high = std::ceil(high);
  }
  low = std::max(low, 0.0);
  high = std::min(high, dim - 1);
  const double width = low == high ? 0.001 : high - low;
  interpolate(frequencies, factor,
              [&](std::size_t index, double /*frequency*/) { return (static_cast<double>(index) - low) / width; });

  const auto magnitude = [&](double weight) { return factor <= 1 ? 1 : 0.1 * weight * std::log(factor) + 1; };
  const double mscale = parameters["mscale"].real(0);
  const double mscale_all = parameters["mscale_all_dim"].real(0);
  return mscale != 0 && mscale_all != 0 ? magnitude(mscale) / magnitude(mscale_all) : magnitude(1);
}

Frequencies divided(Frequencies frequencies, const Config& factors) {
  const std::vector<Config> items = factors.items();
  if (items.size() != frequencies.size()) {
    fail(ErrorCode::bad_checkpoint, "{} has {} values, but needs {}", factors.where(), items.size(),
         frequencies.size());
  }
  for (std::size_t i = 0; i < items.size(); ++i) frequencies[i] /= static_cast<float>(positive(items[i]));
  return frequencies;
}

void extend_context(ModelInfo& info, double tokens) {
  info.context = std::max(info.context.value_or(0), static_cast<int>(std::min<double>(tokens, kLongestContext)));
}

}  // namespace

Rope::Rope(const Config& config, const RopeSettings& settings, int head_dim, ModelInfo& info) {
  const Config& parameters = settings.parameters;
  const auto setting = [&](std::string_view key) { return parameters[key] ? parameters[key] : config[key]; };
  const double theta = positive(parameters["rope_theta"] ? parameters["rope_theta"] : settings.theta, 10000);
  const int dim = static_cast<int>(head_dim * std::min(positive(setting("partial_rotary_factor"), 1), 1.0));
  if (dim < 2 || dim % 2 != 0) {
    fail(ErrorCode::bad_checkpoint, "{} gives RoPE {} values of a head to turn in pairs", config.where(), dim);
  }
  const int positions = config["max_position_embeddings"].count();
  const int trained =
      config["original_max_position_embeddings"].count(parameters["original_max_position_embeddings"].count(positions));
  const double stretch = static_cast<double>(positions) / trained;
  const std::string type = settings.type().text("default");

  double context = positions;
  double magnitude = 1;
  frequencies_ = geometric(theta, dim);
  if (type == "linear") {
    interpolate(frequencies_, positive(parameters["factor"]), [](std::size_t, double) { return 1; });
  } else if (type == "llama3") {
    scale_llama3(frequencies_, parameters, trained);
  } else if (type == "yarn") {
    const double factor = positive(parameters["factor"], stretch);
    magnitude = parameters["attention_factor"].real(scale_yarn(frequencies_, parameters, factor, theta, trained));
    context = std::max(context, trained * factor);
  } else if (type == "dynamic") {
    const double factor = positive(parameters["factor"]);
    long_frequencies_ = [=](int length) {
      return geometric(theta * std::pow(factor * length / positions - (factor - 1), dim / (dim - 2.0)), dim);
    };
    threshold_ = positions;
    info.threshold = {threshold_, false};
    context = std::max(context, positions * factor);
  } else if (type == "longrope") {
    const double factor = positive(parameters["factor"], stretch);
    magnitude =
        parameters["attention_factor"].real(factor <= 1 ? 1 : std::sqrt(1 + std::log(factor) / std::log(trained)));
    long_frequencies_ = [fixed = divided(frequencies_, parameters["long_factor"])](int /*length*/) { return fixed; };
    frequencies_ = divided(frequencies_, parameters["short_factor"]);
    threshold_ = trained;
    info.threshold = {threshold_, true};
  } else if (type != "default") {
    fail(ErrorCode::unsupported, "the RoPE type '{}' ({}) is not supported", type, settings.type().where());
  }
  magnitude_ = static_cast<float>(magnitude);
  extend_context(info, context);
}

void Rope::fill_rotations(Ints positions, Ints lengths, float* table) const {
  const std::size_t half = frequencies_.size();
  Frequencies stretched;
  for (std::size_t row = 0; row < positions.size(); ++row) {
    const bool is_long = lengths[row] > threshold_;
    if (is_long && (row == 0 || lengths[row] != lengths[row - 1])) stretched = long_frequencies_(lengths[row]);
    for (std::size_t i = 0; i < half; ++i) {
      const float angle = static_cast<float>(positions[row]) * (is_long ? stretched : frequencies_)[i];
      table[2 * row * half + i] = std::cos(angle) * magnitude_;
      table[(2 * row + 1) * half + i] = std::sin(angle) * magnitude_;
    }
  }
}

RopeSettings rope_settings(const Config& config) {
  const Config parameters = config[config["rope_scaling"].keys().empty() ? "rope_parameters" : "rope_scaling"];
  if (parameters["full_attention"] || parameters["sliding_attention"]) {
    fail(ErrorCode::unsupported, "{} is keyed by layer type, but this architecture has one RoPE", parameters.where());
  }
  return {parameters, config["rope_theta"]};
}

RopeSettings rope_settings(const Config& config, std::string_view layer_type, const Config& theta, bool scalable) {
  const Config all = config["rope_parameters"];
  if (all && !all["full_attention"] && !all["sliding_attention"]) {
    fail(ErrorCode::unsupported, "{} must be keyed by layer type in this architecture", all.where());
  }
  const Config own = all[layer_type];
  return {scalable && config["rope_scaling"] ? config["rope_scaling"] : own,
          own["rope_theta"] ? own["rope_theta"] : theta, scalable};
}

std::shared_ptr<const Rope> rope_from(Loader& in, const Config& config, RopeSettings settings, int head_dim) {
  in.has_rope = true;
  if (const auto& scaling = in.options().rope_scaling; scaling && settings.scalable) {
    if (const Config type = settings.type(); type.text("default") != "default") {
      fail(ErrorCode::bad_request, "rope_scaling cannot be added to a model that has '{}' scaling already ({})",
           type.text(), type.where());
    }
    settings.parameters =
        (settings.parameters ? settings.parameters : Config())
            .with_overrides(fmt::format(R"({{"rope_type": {:?}, "factor": {}}})", scaling->type, scaling->factor));
    extend_context(in.info, config["max_position_embeddings"].count() * scaling->factor);
  }
  if (const std::string type = settings.type().text("default"); settings.scalable) {
    in.anatomy.note("positions", type == "default" ? "RoPE" : fmt::format("RoPE, {} scaling", type));
  }
  return std::make_shared<const Rope>(config, settings, head_dim, in.info);
}

}  // namespace simak
