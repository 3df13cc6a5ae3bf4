// The driver's contexts: primary, regular and green.
#include <cuda.h>

#include <algorithm>
#include <deque>

#include "tests/double/model.h"

namespace byoblas::fake {
namespace {

auto& made_contexts = *new std::deque<Context>;
auto& shares = *new std::deque<CUdevSmResource>;

Context& FromHandle(auto* handle) { return *reinterpret_cast<Context*>(handle); }
CUcontext HandleOf(Context& context) { return reinterpret_cast<CUcontext>(&context); }

CUdevResource ResourceOf(unsigned multiprocessors) {
  CUdevResource resource{.type = CU_DEV_RESOURCE_TYPE_SM};
  resource.sm.smCount = multiprocessors;
  return resource;
}

}  // namespace

extern "C" {

CUresult cuDevicePrimaryCtxRetain(CUcontext* context, CUdevice device) {
  return Serve(__func__, [&] { *context = HandleOf(PrimaryContext(device)); });
}

CUresult cuDevicePrimaryCtxGetState(CUdevice device, unsigned*, int* active) {
  return Serve(__func__, [&] { *active = HasPrimaryContext(device) ? 1 : 0; });
}

CUresult cuDevicePrimaryCtxReset(CUdevice device) {
  return Serve(__func__, [&] { Destroy(PrimaryContext(device)); });
}

CUresult cuCtxCreate(CUcontext* context, CUctxCreateParams*, unsigned, CUdevice device) {
  return Serve(__func__, [&] {
    Context& made = made_contexts.emplace_back(Context{device, NewId()});
    ThisThread().contexts.push_back(&made);
    *context = HandleOf(made);
  });
}

CUresult cuCtxDestroy(CUcontext context) {
  return Serve(__func__, [&] {
    Destroy(FromHandle(context));
    std::erase(ThisThread().contexts, &FromHandle(context));
  });
}

CUresult cuCtxGetCurrent(CUcontext* context) {
  return Serve(__func__, [&] {
    *context = ThisThread().contexts.empty() ? nullptr : HandleOf(*ThisThread().contexts.back());
  });
}

CUresult cuCtxPushCurrent(CUcontext context) {
  return Serve(__func__, [&] { ThisThread().contexts.push_back(&FromHandle(context)); });
}

CUresult cuCtxPopCurrent(CUcontext* context) {
  return Serve(__func__, [&] {
    if (ThisThread().contexts.empty()) Violate("no context is current");
    if (context != nullptr) *context = HandleOf(*ThisThread().contexts.back());
    ThisThread().contexts.pop_back();
  });
}

CUresult cuCtxGetDevice(CUdevice* device) {
  return Serve(__func__, [&] {
    if (ThisThread().contexts.empty()) Violate("no context is current");
    *device = ThisThread().contexts.back()->device;
  });
}

// The driver frees a regular context as it destroys it, but keeps the handles of the others.
CUresult cuCtxGetId(CUcontext handle, unsigned long long* id) {
  // Warm calls meet this failure, so it is not thrown: a child that was forked during a throw would
  // inherit the unwinder's lock, and hang at its own first one.
  if (handle == nullptr && ThisThread().contexts.empty()) {
    const CUresult result = Serve(__func__, [] {});
    return result == CUDA_SUCCESS ? CUDA_ERROR_INVALID_CONTEXT : result;
  }
  return Serve(__func__, [&] {
    const Context& context = handle != nullptr ? FromHandle(handle) : *ThisThread().contexts.back();
    const auto is_it = [&](const Context& made) { return &made == &context; };
    if (context.id == 0 && context.primary == nullptr &&
        std::ranges::any_of(made_contexts, is_it)) {
      Violate("the context has been freed");
    }
    if (context.id == 0) throw CUDA_ERROR_CONTEXT_IS_DESTROYED;
    *id = context.id;
  });
}

CUresult cuStreamGetCtx(CUstream stream, CUcontext* context) {
  return Serve(__func__, [&] { *context = HandleOf(ContextOf(stream)); });
}

CUresult cuStreamGetGreenCtx(CUstream stream, CUgreenCtx* green) {
  return Serve(__func__, [&] {
    Context& context = ContextOf(stream);
    *green = context.primary != nullptr ? reinterpret_cast<CUgreenCtx>(&context) : nullptr;
  });
}

CUresult cuDeviceGetDevResource(CUdevice, CUdevResource* resource, CUdevResourceType) {
  return Serve(__func__, [&] { *resource = ResourceOf(Context().multiprocessors); });
}

CUresult cuCtxGetDevResource(CUcontext context, CUdevResource* resource, CUdevResourceType) {
  return Serve(__func__, [&] { *resource = ResourceOf(FromHandle(context).multiprocessors); });
}

CUresult cuDevSmResourceSplitByCount(CUdevResource* groups, unsigned*, const CUdevResource* all,
                                     CUdevResource* rest, unsigned, unsigned count) {
  return Serve(__func__, [&] {
    *groups = ResourceOf(count);
    if (rest != nullptr) *rest = ResourceOf(all->sm.smCount - count);
  });
}

CUresult cuDevResourceGenerateDesc(CUdevResourceDesc* description, CUdevResource* resource,
                                   unsigned) {
  return Serve(__func__, [&] {
    *description = reinterpret_cast<CUdevResourceDesc>(&shares.emplace_back(resource->sm));
  });
}

// As on Hopper, only multiprocessors that come in eights can hold clusters of more than two.
CUresult cuGreenCtxCreate(CUgreenCtx* green, CUdevResourceDesc description, CUdevice device,
                          unsigned) {
  return Serve(__func__, [&] {
    const unsigned count = reinterpret_cast<CUdevSmResource*>(description)->smCount;
    *green = reinterpret_cast<CUgreenCtx>(&made_contexts.emplace_back(
        Context{device, NewId(), &PrimaryContext(device), count, count % 8 == 0 ? 8 : 2}));
  });
}

CUresult cuGreenCtxDestroy(CUgreenCtx green) {
  return Serve(__func__, [&] { Destroy(FromHandle(green)); });
}

CUresult cuCtxFromGreenCtx(CUcontext* context, CUgreenCtx green) {
  return Serve(__func__, [&] { *context = HandleOf(FromHandle(green)); });
}

}  // extern "C"

}  // namespace byoblas::fake
