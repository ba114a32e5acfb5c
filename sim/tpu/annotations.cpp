#include "sim/tpu/checkers.h"

// The promises of pltpu.annotate. Both are about a core's own loads and stores, and not its DMAs.
namespace plsim::sim::tpu {
namespace {

enum class Promise : uint8_t { kNone, kNoStore, kNoDependencies };

Promise promise_of(const ir::Operation* annotation) {
  if (!annotation) return Promise::kNone;
  const auto has = [&](std::string_view name) {
    const ir::Attribute* flag = annotation->find(name);
    return flag && (flag->kind == ir::Attribute::Kind::kUnit || flag->as_int() != 0);
  };
  if (has("no_store")) return Promise::kNoStore;
  return has("no_hazard_no_deps") ? Promise::kNoDependencies : Promise::kNone;
}

class AnnotationChecker final : public Observer {
 public:
  explicit AnnotationChecker(Run& run) : run_(run) {}

  void on_access(const Access& access) override {
    if (access.via != Via::kThread) return;
    const Past now{access.site, access.kind, promise_of(access.view.annotation),
                   barriers_of(access.site)};
    for (const Interval bytes : access.footprint.intervals()) {
      pasts_[access.view.buffer->serial].update(bytes, [&](Interval, Bytes& past) {
        judge(past.store, now, *access.view.buffer);
        if (now.kind == AccessKind::kRead) {
          if (now.promise != Promise::kNone || past.load.promise == Promise::kNone) past.load = now;
          return;
        }
        judge(past.load, now, *access.view.buffer);
        past = {.store = now};
      });
    }
  }

  // JAX's docs except "global memory barriers", which these are taken to be.
  void on_acquire(const Synchronisation& acquire) override { ++barriers_of(acquire.site); }
  void on_release(const Synchronisation& release) override { ++barriers_of(release.site); }

  void on_scope(const ScopeChange& change) override {
    if (change.boundary == Boundary::kReuse) pasts_.erase(change.buffer.serial);
  }

 private:
  struct Past {
    Site site;
    AccessKind kind{};
    Promise promise{};
    uint64_t barriers = 0;

    bool operator==(const Past& other) const {
      return std::tie(site.op, site.agent.step, promise, barriers) ==
             std::tie(other.site.op, other.site.agent.step, other.promise, other.barriers);
    }
  };

  struct Bytes {
    Past store, load;
    bool operator==(const Bytes&) const = default;
  };

  uint64_t& barriers_of(const Site& site) {
    return barriers_[{site.agent.device, site.agent.unit}];
  }

  // One of the two is a store.
  void judge(const Past& earlier, const Past& later, const Buffer& buffer) {
    if (!earlier.site.op) return;
    const auto count = [&](Promise promise) {
      return (earlier.promise == promise ? 1 : 0) + (later.promise == promise ? 1 : 0);
    };
    const bool forbids_stores = count(Promise::kNoStore) > 0;
    const bool are_near =
        earlier.barriers == later.barriers && earlier.site.agent.step == later.site.agent.step;
    if (!forbids_stores && !(are_near && count(Promise::kNoDependencies) > 0)) return;
    // A store before the promised load, or through a ref with no promise, may well stay in place.
    const bool is_certain = are_near && (forbids_stores ? later.kind != AccessKind::kRead
                                                        : count(Promise::kNoDependencies) == 2);
    run_.findings.report({earlier.site.op, later.site.op, is_certain ? this : nullptr}, [&] {
      const auto party = [&](const Past& past) {
        return Race::Party{run_.place(past.site), past.kind, Via::kThread};
      };
      return FalseAnnotation{buffer.allocation.name, forbids_stores, is_certain, party(earlier),
                             party(later)};
    });
  }

  Run& run_;
  std::map<size_t, IntervalMap<Bytes>> pasts_;        // by the buffer's serial number
  std::map<std::pair<int, int>, uint64_t> barriers_;  // that each core has passed
};

}  // namespace

std::unique_ptr<Observer> annotation_checker(Run& run, const Kernel& kernel) {
  return kernel.has_annotations ? std::make_unique<AnnotationChecker>(run) : nullptr;
}

}  // namespace plsim::sim::tpu
