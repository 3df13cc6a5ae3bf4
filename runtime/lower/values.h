#pragma once

#include <functional>
#include <set>
#include <string>
#include <utility>
#include <variant>
#include <vector>

#include "runtime/base/options.h"
#include "runtime/lower/binding.h"
#include "runtime/lower/pending_matmul.h"
#include "runtime/step/expression.h"

namespace byoblas::runtime {

// Where each of a graph's values lies while the graph is lowered, and the tasks emitted so far.
//
// A value with a single reader stays *pending*: a matmul or an expression that has not been written
// anywhere yet. Its reader either extends it or has it stored. That is all there is to fusion, and
// it takes one pass. A quantised weight stays pending for any number of matmuls.
class Values {
 public:
  using Form = std::variant<View, PendingMatmul, Expression, Weight>;

  // Defines the graph's inputs and constants.
  Values(const Graph& graph, const Binding& binding, const Options& options, Slots& slots);

  // The operations that an output depends on, in order.
  [[nodiscard]] const std::vector<const Operation*>& live() const { return live_; }
  [[nodiscard]] std::vector<Task> TakeTasks() { return std::move(tasks_); }

  [[nodiscard]] const Dims& ShapeOf(int value) const { return binding_.shapes[value]; }
  [[nodiscard]] DType TypeOf(int value) const { return graph_.values[value].type; }
  [[nodiscard]] bool IsOutput(int value) const { return !states_[value].heads.empty(); }

  // Says what a value is, and which JSON nodes it has absorbed. It is stored at once unless it can
  // stay pending.
  void Define(int value, Form form, std::vector<int> nodes = {});
  // Defines the result of `operation` as the pending `value`, which has been extended to be that.
  void Continue(int value, const Operation& operation);
  // Ends the pending values among `values`. Returns the nodes that they absorbed, and
  // `operation`'s.
  std::vector<int> TakeNodes(const std::vector<int>& values, const Operation& operation);

  // The value, if it is pending in that form.
  template <typename PendingForm>
  [[nodiscard]] PendingForm* Pending(int value) {
    return std::get_if<PendingForm>(&states_[value].form);
  }
  // The pending matmul of `value`, if it could go on to write `result`.
  [[nodiscard]] PendingMatmul* MatmulToExtend(int value, int result);
  // The operation that alone reads the value, if the value can stay pending until then.
  [[nodiscard]] const Operation* OnlyReaderOf(int value) const;

  // Where the value lies, once it has been written if it was pending.
  View Store(int value);
  // The same in dense memory, for custom kernels and collectives, which know nothing of strides.
  View StoreDense(int value, const Operation& reader);
  // The value as an expression: the pending one, or a load.
  [[nodiscard]] Expression Peek(int value);

  // Emits the step that `make` builds around an output of `shape`, and returns where the value
  // lies.
  View Write(int value, const Dims& shape, std::vector<int> nodes,
             const std::function<Step(const View&)>& make);
  // The same for the result of an operation that writes dense memory.
  View WriteDense(const Operation& operation, const std::function<Step(const View&)>& make);

  // `fixed` says that the view has this shape at every call, so that a constant's copy can be kept.
  View ReshapeOrCopy(const View& view, const Dims& shape, bool fixed, int node, const char* reason);

  void Emit(Step step, std::vector<int> nodes, const char* reason = "");

  // A Slot::content for a value that is computed from constants alone.
  [[nodiscard]] std::string ContentOfValue(int value) const;

 private:
  struct State {
    Form form;
    std::vector<int> nodes;                 // Those that a pending value has absorbed.
    std::vector<const Operation*> readers;  // Once for each edge, and none that is dead.
    std::vector<int> heads;                 // The outputs of the graph that it is.
  };

  void FindLive();
  View DenseCopy(const View& view, bool fixed, int node, const char* reason);
  [[nodiscard]] bool Overwrites(int head, const View& view) const;
  [[nodiscard]] bool ReadsOverwritten(const Weight& weight) const;
  [[nodiscard]] bool IsOfConstants(const Step& step) const;

  const Graph& graph_;
  const Binding& binding_;
  const Options& options_;
  Slots& slots_;
  std::vector<State> states_;
  std::vector<const Operation*> live_;
  const std::set<int> in_place_;  // The outputs that overwrite an input.
  std::set<int> pending_;         // The values that must be stored before an input is overwritten.
  std::vector<Task> tasks_;
};

}  // namespace byoblas::runtime
