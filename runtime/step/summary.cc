#include "runtime/step/summary.h"

#include <vector>

#include "runtime/base/error.h"
#include "runtime/graph/op.h"
#include "runtime/step/features.h"

namespace byoblas::runtime {
namespace {

std::string TypesOf(DType in, DType out) { return in == out ? Concat(in) : Concat(in, "->", out); }

std::string Listed(const std::vector<std::string>& parts) {
  std::string text;
  for (const std::string& part : parts) text += (text.empty() ? " + " : ", ") + part;
  return text;
}

std::string SummaryOf(const MatmulStep& step, const Product& product) {
  const Epilogue& epilogue = product.epilogue;
  std::vector<std::string> parts;
  if (step.norm) parts.emplace_back(NameOf(step.norm->kind));
  if (product.b.quantization) parts.push_back(Summarize(*product.b.quantization));
  if (FeaturesOf(epilogue).Has(Feature::kScale)) parts.emplace_back("scale");
  if (epilogue.bias) parts.emplace_back("bias");
  if (epilogue.activation != Activation::kNone) parts.emplace_back(NameOf(epilogue.activation));
  if (product.up) parts.emplace_back("gate");
  if (epilogue.residual) parts.emplace_back("residual");
  return Concat(TypesOf(step.a.type, product.out.type), " ", step.m(), "x", product.n(), "x",
                step.k(), step.batch() == 1 ? "" : Concat(" batch ", step.batch()), Listed(parts));
}

std::string SummaryOf(const MatmulStep& step) {
  std::string text;
  for (const Product& product : step.products) {
    text += (text.empty() ? "matmul " : " and ") + SummaryOf(step, product);
  }
  return text;
}

std::string SummaryOf(const NormStep& step) {
  return Concat(NameOf(step.norm.kind), " ", TypesOf(step.x.type, step.out.type), " ",
                ToString(step.x.shape));
}

std::string SummaryOf(const ElementwiseStep& step) {
  std::vector<std::string> parts;
  for (const auto& [opcode, operand, constant] : step.program) {
    if (const char* name = BinaryNameOf(opcode)) parts.emplace_back(name);
    if (opcode == Opcode::kActivate) parts.push_back(Concat(static_cast<Activation>(operand)));
  }
  const bool fills = step.inputs.empty();
  return Concat(!parts.empty() ? "elementwise "
                : fills        ? "fill "
                               : "copy ",
                TypesOf(fills ? step.out.type : step.inputs.front().type, step.out.type), " ",
                ToString(step.out.shape), Listed(parts));
}

std::string SummaryOf(const DequantizeStep& step) {
  return Concat(Summarize(step.quantization()), "->", step.out.type, " ", ToString(step.out.shape));
}

std::string SummaryOf(const LaunchStep& step) {
  return Concat("launch ", step.kernel->name, " ", step.out.type, " ", ToString(step.out.shape));
}

const char* NameOf(const CollectiveStep& step) {
  return step.kind == CollectiveStep::Kind::kAllReduce ? "all_reduce" : "all_gather";
}

std::string SummaryOf(const CollectiveStep& step) {
  return Concat(NameOf(step), " ", step.in.type, " ", ToString(step.in.shape));
}

}  // namespace

const char* OperatorOf(const Step& step) {
  switch (KindOf(step)) {
    case StepKind::kMatmul:
      return "matmul";
    case StepKind::kNorm:
      return "norm";
    case StepKind::kElementwise:
      return "elementwise";
    case StepKind::kDequantize:
      return "dequantize";
    case StepKind::kLaunch:
      return "launch";
    case StepKind::kCollective:
      return NameOf(std::get<CollectiveStep>(step));
  }
  __builtin_unreachable();
}

std::string Summarize(const Quantization& quantization) {
  return Concat("dequantize ", NameOf(quantization.format));
}

std::string Summarize(const Step& step) {
  return std::visit([](const auto& alternative) { return SummaryOf(alternative); }, step);
}

}  // namespace byoblas::runtime
