#include "golden/file.h"

#include <fmt/format.h>

#include <boost/algorithm/string/predicate.hpp>
#include <boost/crc.hpp>
#include <boost/json/parse.hpp>
#include <cstring>
#include <fstream>
#include <sstream>

namespace plsim::golden {
namespace {

namespace fs = std::filesystem;
namespace json = boost::json;

constexpr uint64_t kMaxHeaderBytes = 100'000'000;  // safetensors' own limit
constexpr int64_t kMaxDeviceIndex = 1023;
#ifdef FUZZING_BUILD_MODE_UNSAFE_FOR_PRODUCTION
constexpr bool kVerifiesChecksum = false;  // a fuzzer would never get past it
#else
constexpr bool kVerifiesChecksum = true;
#endif

[[noreturn]] void damaged(const std::string& what) {
  throw BadInput("it was damaged or edited: " + what);
}

// A JSON value that knows its name, so that one of the wrong kind gets a message.
class Field {
 public:
  Field(const json::value& value, std::string name) : value_(value), name_(std::move(name)) {}

  bool has(const std::string& key) const {
    return value_.is_object() && value_.get_object().contains(key) && !value_.at(key).is_null();
  }
  Field operator[](const std::string& key) const {
    if (!has(key)) damaged(fmt::format("{} has no '{}'", name_, key));
    return {value_.at(key), fmt::format("'{}'", key)};
  }
  std::string text() const { return std::string(checked(value_.if_string(), "text")); }
  bool flag() const { return checked(value_.if_bool(), "true or false"); }
  int64_t number() const {
    const int64_t* number = value_.if_int64();
    return checked(number && *number >= 0 ? number : nullptr, "a whole number");
  }
  std::vector<Field> items() const {
    std::vector<Field> items;
    for (const json::value& item : checked(value_.if_array(), "a list"))
      items.emplace_back(item, "an item of " + name_);
    return items;
  }
  std::vector<int64_t> numbers() const {
    std::vector<int64_t> numbers;
    for (const Field& item : items()) numbers.push_back(item.number());
    return numbers;
  }

 private:
  template <class T>
  const T& checked(const T* value, const char* kind) const {
    if (!value) damaged(fmt::format("{} is not {}", name_, kind));
    return *value;
  }

  const json::value& value_;
  std::string name_;
};

template <class Enum>
Enum enumerator(const Field& field, Enum last) {
  for (int i = 0; i <= static_cast<int>(last); ++i) {
    if (name(static_cast<Enum>(i)) == field.text()) return static_cast<Enum>(i);
  }
  damaged(fmt::format("the format has no '{}'", field.text()));
}

// A plain copy of the Python package cannot take a rule apart, and puts all of it under "kind".
sim::WarnRule warn_rule(const std::string& kind, const std::string& kernel,
                        const std::string& file) {
  if (kernel.empty() && file.empty()) return sim::WarnRule::parse(kind);
  return {sim::kind_named(kind), kernel, file};
}

sim::Options read_settings(const Field& settings) {
  sim::Options options{.seed = static_cast<uint64_t>(settings["seed"].number()),
                       .policy = sim::policy_named(settings["policy"].text()),
                       .strict = settings["strict"].flag(),
                       .check = settings["check"].flag()};
  for (const Field& rule : settings["warn"].items()) {
    options.warn.push_back(
        warn_rule(rule["kind"].text(), rule["kernel"].text(), rule["file"].text()));
  }
  if (settings.has("max_steps")) options.max_steps = settings["max_steps"].number();
  return options;
}

std::vector<int> read_devices(const Field& list) {
  std::vector<int> devices;
  for (const int64_t device : list.numbers()) {
    if (device > kMaxDeviceIndex) throw BadInput("plsim simulates 1 to 1024 devices");
    if (!devices.empty() && device <= devices.back()) damaged("its devices are not in order");
    devices.push_back(static_cast<int>(device));
  }
  if (devices.empty()) damaged("it has no device");
  return devices;
}

// The safetensors container. It reads no more than the header of a foreign file.
class Container {
 public:
  Container(std::istream& stream, uint64_t size) : stream_(stream), size_(size) {
    std::string start(std::min<uint64_t>(size, 64), '\0');
    copy(0, start.data(), start.size());
    if (size == 0) throw BadInput("it is empty");
    if (start.starts_with("version https://git-lfs"))
      throw BadInput("it is a Git LFS pointer; fetch the file with `git lfs pull`");
    uint64_t length = 0;
    if (size > sizeof length && start[sizeof length] == '{')
      std::memcpy(&length, start.data(), sizeof length);
    if (length == 0 || length > kMaxHeaderBytes) throw BadInput("it is not a safetensors file");
    data_start_ = used_ = sizeof length + length;
    require_size(data_start_);
    std::string text(length, '\0');
    copy(sizeof length, text.data(), length);
    boost::system::error_code error;
    header_ = json::parse(text, error);
    if (error) damaged("its header is not JSON");
  }

  Field header() const { return {header_, "the header"}; }

  Array take(const std::string& name, const DataType& type, ir::Shape shape) {
    const Field entry = header()[name];
    const std::vector<int64_t> range = entry["data_offsets"].numbers();
    double bytes = ir::storage_bytes(type.element);  // a double cannot overflow
    double extent = 1;
    for (const int64_t size : shape) {
      bytes *= static_cast<double>(size);
      extent *= static_cast<double>(std::max<int64_t>(size, 1));
    }
    if (entry["dtype"].text() != type.stored_as || entry["shape"].numbers() != shape ||
        extent > ir::kMaxElements || range.size() != 2 ||
        static_cast<double>(range[1] - range[0]) != bytes) {
      damaged(fmt::format("the tensor {} is not what the manifest says", name));
    }
    require_size(data_start_ + range[1]);
    require_size(used_ += range[1] - range[0]);
    Array array{&type, std::move(shape), std::vector<std::byte>(range[1] - range[0])};
    copy(data_start_ + range[0], array.bytes.data(), array.bytes.size());
    return array;
  }

  bool is_used_up() const { return used_ == size_; }

 private:
  void require_size(uint64_t needed) const {
    if (needed > size_) throw BadInput(fmt::format("it is cut short after {} bytes", size_));
  }
  void copy(uint64_t offset, void* target, uint64_t count) {
    stream_.seekg(static_cast<std::streamoff>(offset));
    if (!stream_.read(static_cast<char*>(target), static_cast<std::streamsize>(count)))
      throw BadInput(fmt::format("reading it failed after {} bytes", offset));
  }

  std::istream& stream_;
  uint64_t size_, data_start_ = 0, used_ = 0;
  json::value header_;
};

std::vector<Array> read_arrays(Container& container, const Field& list, const char* role,
                               size_t devices) {
  std::vector<Array> arrays;
  for (const Field& entry : list.items()) {
    ir::Shape shape = entry["shape"].numbers();
    shape.insert(shape.begin(), static_cast<int64_t>(devices));
    arrays.push_back(container.take(fmt::format("{}.{}", role, arrays.size()),
                                    data_type_named(entry["dtype"].text()), std::move(shape)));
  }
  return arrays;
}

void verify_content(const Golden& golden, const std::string& checksum) {
  boost::crc_32_type crc;
  crc.process_bytes(golden.manifest.data(), golden.manifest.size());
  crc.process_bytes(golden.ir.data(), golden.ir.size());
  bool has_stray_bits = false;
  for (const std::vector<Array>* arrays : {&golden.inputs, &golden.outputs}) {
    for (const Array& array : *arrays) {
      crc.process_bytes(array.bytes.data(), array.bytes.size());
      const int width = ir::bit_width(array.type->element);
      if (width >= 8) continue;
      for (const std::byte byte : array.bytes) has_stray_bits |= byte >> width != std::byte{0};
    }
  }
  if (kVerifiesChecksum && fmt::format("{:08x}", crc.checksum()) != checksum)
    damaged("its checksum does not match");
  if (has_stray_bits) damaged("an element of less than 8 bits has high bits set");
}

Golden read_stream(std::istream& stream, uint64_t size) {
  Container container(stream, size);
  const Field header = container.header();
  if (!header.has("__metadata__") || !header["__metadata__"].has("plsim.manifest"))
    throw BadInput("it is a safetensors file, but not a golden file of plsim's");
  const Field metadata = header["__metadata__"];
  Golden golden{.manifest = metadata["plsim.manifest"].text()};
  boost::system::error_code error;
  const json::value parsed = json::parse(golden.manifest, error);
  if (error) damaged("its manifest is not JSON");
  const Field manifest(parsed, "the manifest");
  if (const int64_t version = manifest["format"].number(); version > kFormatVersion) {
    throw BadInput(fmt::format("it has format {}, and this plsim reads up to {}; upgrade plsim",
                               version, kFormatVersion));
  }
  golden.ir = metadata["plsim.ir"].text();
  golden.devices = read_devices(manifest["devices"]);
  golden.inputs = read_arrays(container, manifest["inputs"], "input", golden.devices.size());
  golden.outputs = read_arrays(container, manifest["outputs"], "output", golden.devices.size());
  if (!container.is_used_up()) damaged("it has bytes that the manifest does not list");
  verify_content(golden, metadata["plsim.crc32"].text());

  golden.kernel = manifest["kernel"].text();
  golden.chip = manifest["chip"].text();
  golden.producer = enumerator(manifest["producer"]["kind"], Producer::kInterpreter);
  const Field settings = manifest["settings"];
  golden.options = read_settings(settings);
  if (settings.has("outer_math")) golden.outer_math = settings["outer_math"].text();
  // A file that does not say had the CPU's on a GPU. On a TPU, it had a mixture.
  if (golden.outer_math.empty() && !boost::icontains(golden.chip, "tpu")) golden.outer_math = "cpu";
  if (manifest.has("fidelity"))
    golden.fidelity = enumerator(manifest["fidelity"]["label"], semantics::Label::kAssumed);
  golden.jax_version = manifest["versions"]["jax"].text();
  for (const Field& source : manifest["sources"].items())
    golden.sources.push_back(
        {source["file"].text(), source["line"].number(), source["text"].text()});
  return golden;
}

}  // namespace

std::string_view name(Producer producer) {
  constexpr std::string_view kNames[] = {"plsim", "hardware", "interpreter"};
  return kNames[static_cast<size_t>(producer)];
}

Golden read(const fs::path& path) {
  std::error_code error;
  const uint64_t size = fs::file_size(path, error);
  if (error) throw BadInput(error.message());
  std::ifstream stream(path, std::ios::binary);
  if (!stream) throw BadInput(std::strerror(errno));
  return read_stream(stream, size);
}

Golden parse(std::string_view content) {
  std::istringstream stream{std::string(content)};
  return read_stream(stream, content.size());
}

std::vector<fs::path> files_in(const fs::path& path) {
  std::error_code error;
  if (!fs::is_directory(path, error)) return {path};
  std::vector<fs::path> files;
  for (fs::recursive_directory_iterator entry(path, error), end; !error && entry != end;
       entry.increment(error)) {
    // macOS leaves a "._NAME" beside each file that it copies to another file system.
    const std::string name = entry->path().filename().string();
    if (boost::iends_with(name, ".safetensors") && !name.starts_with("._"))
      files.push_back(entry->path());
  }
  if (error) throw BadInput(fmt::format("{}: {}", path.string(), error.message()));
  if (files.empty()) throw BadInput(path.string() + " holds no *.safetensors file");
  std::sort(files.begin(), files.end());
  return files;
}

}  // namespace plsim::golden
