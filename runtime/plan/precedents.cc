#include "runtime/plan/precedents.h"

#include <algorithm>
#include <memory>
#include <utility>

#include "runtime/backend/provider.h"

namespace byoblas::runtime {
namespace {

// More than a layer has kinds of step, and few enough to search them all for each.
constexpr size_t kMaxPrecedents = 32;

using Renaming = std::vector<RenamedSlot>;

class Renamed final : public Implementation {
 public:
  Renamed(std::shared_ptr<const Implementation> original, Renaming renaming)
      : Implementation(original->traits()),
        original_(std::move(original)),
        renaming_(std::move(renaming)) {}

  void Enqueue(const Call& call) const override {
    Call renamed = call;
    renamed.renaming = renaming_;
    original_->Enqueue(renamed);
  }

 private:
  std::shared_ptr<const Implementation> original_;
  Renaming renaming_;
};

void Rename(Step& step, const Renaming& renaming) {
  ForEachView(step,
              [&](Role /*role*/, View& view) { view.slot = RenameSlot(renaming, view.slot); });
}

// Steps compare equal whatever the signs of their zeros, but do not give the same results.
bool HasZeroConstant(const Step& step) {
  if (const auto* matmul = std::get_if<MatmulStep>(&step)) {
    return std::ranges::any_of(matmul->products,
                               [](const Product& product) { return product.epilogue.alpha == 0; });
  }
  const auto* elementwise = std::get_if<ElementwiseStep>(&step);
  return elementwise != nullptr && std::ranges::any_of(elementwise->program, [](Instruction each) {
           return each.opcode == Opcode::kConstant && each.constant == 0;
         });
}

// The slots of `later` that stand for those of `earlier`, if they pair off and are of the same
// kinds.
std::optional<Renaming> PairSlots(const Step& earlier, const Step& later, const Slots& slots) {
  const std::vector<const View*> from = OperandsOf(earlier);
  const std::vector<const View*> to = OperandsOf(later);
  if (!std::ranges::equal(from, to, {}, &View::shape, &View::shape)) return std::nullopt;
  Renaming renaming;
  renaming.reserve(from.size() + 1);
  for (size_t i = 0; i < from.size(); ++i) {
    const RenamedSlot pair = {from[i]->slot, to[i]->slot};
    const auto conflicts = [&](const RenamedSlot& other) {
      return (other.from == pair.from) != (other.to == pair.to);
    };
    if (slots[pair.from].kind != slots[pair.to].kind || std::ranges::any_of(renaming, conflicts)) {
      return std::nullopt;
    }
    renaming.push_back(pair);
  }
  return renaming;
}

}  // namespace

std::optional<std::vector<Task>> Precedents::Follow(const Task& task, Slots& slots) const {
  for (const auto& [earlier, earlier_parts, temporaries] : precedents_) {
    if (earlier.step.index() != task.step.index() || earlier.ordering != task.ordering ||
        earlier.reason != task.reason) {
      continue;
    }
    std::optional<Renaming> renaming = PairSlots(earlier.step, task.step, slots);
    if (!renaming) continue;
    Step step = earlier.step;
    Rename(step, *renaming);
    if (step != task.step) continue;

    for (const int temporary : temporaries) {
      renaming->push_back({temporary, static_cast<int>(slots.size())});
      slots.push_back(Slot(slots[temporary]));
    }
    std::vector<Task> parts = earlier_parts;
    for (Task& part : parts) {
      Rename(part.step, *renaming);
      part.implementation = std::make_shared<Renamed>(std::move(part.implementation), *renaming);
      const auto product = std::ranges::find(earlier.nodes_of_products, part.nodes);
      part.nodes = product == earlier.nodes_of_products.end()
                       ? task.nodes
                       : task.nodes_of_products[product - earlier.nodes_of_products.begin()];
    }
    return parts;
  }
  return std::nullopt;
}

void Precedents::Add(const Task& task, const std::vector<Task>& parts, const Slots& slots,
                     size_t first_new) {
  if (HasZeroConstant(task.step)) return;
  std::vector<int> temporaries;
  for (size_t slot = first_new; slot < slots.size(); ++slot) {
    // A converted constant is known by its content, which a repeat would not share.
    if (slots[slot].kind != Slot::Kind::kTemporary) return;
    temporaries.push_back(static_cast<int>(slot));
  }
  // A launch looks up each of its slots among all that are renamed.
  constexpr size_t kMaxTemporaries = 8;
  if (temporaries.size() > kMaxTemporaries) return;
  if (precedents_.size() == kMaxPrecedents) precedents_.erase(precedents_.begin());
  precedents_.push_back({task, parts, std::move(temporaries)});
}

}  // namespace byoblas::runtime
