#include "runtime/step/views.h"

namespace byoblas::runtime {
namespace {

std::vector<const View*> ViewsOf(const Step& step, bool inputs, bool outputs) {
  std::vector<const View*> views;
  views.reserve(8);
  ForEachView(step, [&](Role role, const View& view) {
    if (role == Role::kOutput ? outputs : inputs) views.push_back(&view);
  });
  return views;
}

}  // namespace

std::vector<const View*> InputsOf(const Step& step) { return ViewsOf(step, true, false); }
std::vector<const View*> OutputsOf(const Step& step) { return ViewsOf(step, false, true); }
std::vector<const View*> OperandsOf(const Step& step) { return ViewsOf(step, true, true); }

}  // namespace byoblas::runtime
