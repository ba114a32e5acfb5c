#pragma once

#include <boost/json/object.hpp>
#include <unordered_map>

#include "sim/exec/run.h"
#include "sim/trace/picture.h"

namespace plsim::sim::trace {

// Turns pictures into JSON, within a budget. What several of them share is kept once.
class PictureStore {
 public:
  explicit PictureStore(int64_t bytes)
      : marks_left_(bytes / 4), values_left_(bytes / 2), reserve_(bytes / 4) {}

  // It is null, or lacks its values, once the budget is spent. A `precious` one has a reserve.
  boost::json::value add(const Run& run, const Picture& picture, bool precious);

  boost::json::array buffers, texts;
  int64_t without_marks = 0, without_values = 0;

 private:
  size_t buffer_number(const Run& run, const Buffer& buffer);
  std::optional<size_t> text_number(std::string text, int64_t& left);

  int64_t marks_left_, values_left_, reserve_;
  std::unordered_map<std::string, size_t> text_numbers_;
  std::unordered_map<size_t, size_t> buffer_numbers_;  // by serial
};

}  // namespace plsim::sim::trace
