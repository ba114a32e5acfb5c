#include "sim/trace/picture_store.h"

#include <boost/json/value_from.hpp>

#include "sim/trace/words.h"

namespace plsim::sim::trace {

boost::json::value PictureStore::add(const Run& run, const Picture& picture, bool precious) {
  const bool draws_on_reserve = precious && reserve_ > 0;
  const auto marks = text_number(picture.marks(), draws_on_reserve ? reserve_ : marks_left_);
  if (!marks) {
    ++without_marks;
    return nullptr;
  }
  boost::json::object json{{"buffer", buffer_number(run, *picture.buffer)},
                           {"row", picture.first_row},
                           {"column", picture.first_column},
                           {"rows", picture.rows},
                           {"columns", picture.columns},
                           {"marks", *marks}};
  int64_t& left = draws_on_reserve ? reserve_ : values_left_;
  // Known values cost time too, so they are not free.
  left -= picture.rows * picture.columns / 8;
  if (const auto values = left > 0 ? text_number(picture.values(), left) : std::nullopt) {
    json["values"] = *values;
  } else {
    ++without_values;
  }
  return json;
}

std::optional<size_t> PictureStore::text_number(std::string text, int64_t& left) {
  if (const auto known = text_numbers_.find(text); known != text_numbers_.end())
    return known->second;
  if (left <= 0) return std::nullopt;
  left -= std::ssize(text);
  texts.emplace_back(text);
  return text_numbers_[std::move(text)] = texts.size() - 1;
}

size_t PictureStore::buffer_number(const Run& run, const Buffer& buffer) {
  const auto [known, is_new] = buffer_numbers_.try_emplace(buffer.serial, buffers.size());
  if (!is_new) return known->second;
  const Allocation& allocation = buffer.allocation;
  buffers.push_back({{"name", allocation.name},
                     {"type", type_text(allocation.type)},
                     {"shape", boost::json::value_from(allocation.type.shape)},
                     {"bits", ir::bit_width(allocation.type.element)},
                     {"space", space_name(run.program, allocation)},
                     {"length", Picture::row_length(allocation.type)},
                     {"rows_per_word", rows_per_word(allocation)},
                     {"swizzle", boost::json::value_from(swizzle_pattern(allocation))}});
  return known->second;
}

}  // namespace plsim::sim::trace
