// Which products QuadEpilogue can finish, and its arguments for them.
#pragma once

#include "kernels/common/epilogue.h"
#include "runtime/backend/provider.h"

namespace byoblas::kernels {

[[nodiscard]] bool FitsEpilogues(const runtime::MatmulStep& step);

// As Epilogue::whole_quads.
[[nodiscard]] bool HasWholeQuads(const runtime::Product& product);

// These two leave the addresses null.
[[nodiscard]] Matrix MatrixOf(const runtime::View& view);
[[nodiscard]] Epilogue EpilogueOf(const runtime::Product& product);

void FillAddresses(const runtime::Call& call, const runtime::Product& product, Epilogue& epilogue);

// For a step that a kernel would take but for its epilogues. One more pass over the sums of a
// quantised product costs far less than writing out its weight.
[[nodiscard]] runtime::Offer DeclineEpilogue(const runtime::MatmulStep& step);

}  // namespace byoblas::kernels
