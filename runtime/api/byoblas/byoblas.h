// The C API of byoblas: runs matmul graphs on DLPack tensors, on the CPU or on a GPU.
// context.h adds what a program needs to call vendors' libraries and launch kernels itself.
//
// Every function may be called from any thread. A function that fails returns a status other than
// BYOBLAS_OK, and byoblas_last_error() then says why; the library stays usable. Later releases may
// add functions and statuses, so take an unknown status as a failure. Structs never change.
#ifndef BYOBLAS_BYOBLAS_H_
#define BYOBLAS_BYOBLAS_H_

#include <dlpack/dlpack.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

// NOLINTBEGIN(modernize-*,performance-enum-size): this header is C.

typedef enum {
  BYOBLAS_OK = 0,
  BYOBLAS_INVALID_GRAPH = 1,     // The JSON or module bytes are not a valid graph.
  BYOBLAS_INVALID_ARGUMENT = 2,  // A tensor, option or other argument does not fit.
  BYOBLAS_UNAVAILABLE = 3,       // The device, or a library that it needs, is missing.
  BYOBLAS_OUT_OF_MEMORY = 4,
  BYOBLAS_DEVICE_ERROR = 5,  // The driver or a vendor's library reported a failure.
  BYOBLAS_FILE_ERROR = 6,    // A file or folder could not be read or written.
  BYOBLAS_CANCELLED = 7,     // A progress callback asked to stop.
  BYOBLAS_INTERNAL = 8,
  BYOBLAS_NEEDS_SCRATCH = 9,  // Only from byoblas_graph_run_with_scratch.
} byoblas_status;

// The message of this thread's latest failure. Valid until its next failure.
const char* byoblas_last_error(void);

// "MAJOR.MINOR.PATCH".
const char* byoblas_version(void);

// ---- Graphs ------------------------------------------------------------------------------------

typedef struct byoblas_graph byoblas_graph;

// A CUstream, cudaStream_t or hipStream_t; the CPU ignores it. Work runs in the stream's own
// context, green or not. Null is the legacy default stream of the thread's current context, or of
// the primary one if no context of that card is current.
typedef void* byoblas_stream;

typedef enum { BYOBLAS_INPUT = 0, BYOBLAS_CONSTANT = 1, BYOBLAS_OUTPUT = 2 } byoblas_role;

// Structs have tags because nvcc 13.0 crashes on a std::vector of one that has none.
typedef struct byoblas_tensor_info {
  const char* name;
  DLDataType dtype;
  int32_t ndim;
  const int64_t* shape;  // -1 for a size that each call chooses.
} byoblas_tensor_info;

// The tensors of one call: inputs and outputs in the graph's order, without the constants.
typedef struct byoblas_arguments {
  const DLTensor* inputs;
  size_t input_count;
  const DLTensor* outputs;
  size_t output_count;
} byoblas_arguments;

// Reads JSON or TVM's module bytes, told apart by content. Touches no device. `name` (may be null)
// is the graph's symbol unless the content has its own.
byoblas_status byoblas_graph_load(const void* bytes, size_t size, const char* name,
                                  byoblas_graph** graph);

// Refuses the content that byoblas_graph_load would, and keeps nothing, so that a compiler can try
// a graph out without adding it to BYOBLAS_DUMP_GRAPHS.
byoblas_status byoblas_graph_validate(const void* bytes, size_t size, const char* name);

// Work in flight and the caller's CUDA graphs stay valid. Never calls the driver, so it is safe in
// a static destructor; device memory returns at the next new plan or byoblas_pool_collect().
void byoblas_graph_free(byoblas_graph* graph);

// Module bytes that TVM's `cublas_json` loader reads. They are valid until the graph is freed, as
// are the names and descriptions of the graph and its tensors.
byoblas_status byoblas_graph_save(const byoblas_graph* graph, const void** bytes, size_t* size);
const char* byoblas_graph_name(const byoblas_graph* graph);
size_t byoblas_graph_tensor_count(const byoblas_graph* graph, byoblas_role role);
byoblas_status byoblas_graph_tensor_info(const byoblas_graph* graph, byoblas_role role,
                                         size_t index, byoblas_tensor_info* info);

// Sets all constants, in the graph's order, to copies of these tensors, taken after the work on
// `stream`; with a null one, pinned memory counts as the CPU's. Waits for that. A copy lives as
// long as any work or CUDA graph that uses it. It serves every device, but one that was made in a
// context of your own is refused in any other, and one on a device does not survive
// cudaDeviceReset.
byoblas_status byoblas_graph_copy_constants(byoblas_graph* graph, const DLTensor* constants,
                                            size_t count, byoblas_stream stream);

// The same, but tensors on a device are lent instead. You promise that they are fully written now,
// and stay alive and unchanged while the graph's work can run.
byoblas_status byoblas_graph_set_constants(byoblas_graph* graph, const DLTensor* constants,
                                           size_t count);

// Writes constant `index`, dense and row-major, to exactly `size` bytes of host memory. Waits.
byoblas_status byoblas_graph_read_constant(const byoblas_graph* graph, size_t index, void* data,
                                           size_t size);

// Promises that, at every call, input `index` is fully written and that no work in flight changes
// it, as holds for a model's weights. A call's first kernel may then read it before the kernel
// ahead of it has ended. The later ones do so with no promise.
byoblas_status byoblas_graph_mark_stable(byoblas_graph* graph, size_t index);

// Gives the graph's byoblas.launch nodes a cubin, a fatbin or PTX, which is copied. It serves those
// that launch `kernel` or, if that is null or empty, all that have no image of their own.
byoblas_status byoblas_graph_set_image(byoblas_graph* graph, const void* image, size_t size,
                                       const char* kernel);

// docs/options.md lists the options. The environment variable BYOBLAS_<NAME> wins over this call.
byoblas_status byoblas_graph_set_option(byoblas_graph* graph, const char* name, const char* value);

// The outputs that these inputs produce; reads only their shapes and types. The shapes are valid
// until this thread calls this function again.
byoblas_status byoblas_graph_infer(const byoblas_graph* graph, const DLTensor* inputs,
                                   size_t input_count, byoblas_tensor_info* outputs,
                                   size_t output_count);

// Enqueues the graph on `stream`, on the tensors' device; on the CPU it returns when done. The
// arguments are validated first, and nothing is enqueued if they are refused. Temporaries are
// byoblas's: a small call uses scratch that is kept, and a large one's goes back when it is done.
byoblas_status byoblas_graph_run(const byoblas_graph* graph, const byoblas_arguments* arguments,
                                 byoblas_stream stream);

// The same with the temporaries in your `scratch` of `*size` bytes, at any alignment. The call uses
// it only in stream order, so an allocator that knows streams may take it back at once. If it is
// too small, this enqueues nothing, sets `*size`, and returns BYOBLAS_NEEDS_SCRATCH.
//
// With null `scratch`, a small call runs in the scratch that byoblas keeps, as quickly as ever. One
// that is large, or is being captured, asks for yours in that way.
byoblas_status byoblas_graph_run_with_scratch(const byoblas_graph* graph,
                                              const byoblas_arguments* arguments,
                                              byoblas_stream stream, void* scratch, size_t* size);

// The scratch that is enough for such a call, until the graph is reconfigured or tuned; 0 if it
// needs none. Plans the call. The tensors' data may be null (taken as aligned).
byoblas_status byoblas_graph_scratch_size(const byoblas_graph* graph,
                                          const byoblas_arguments* arguments, byoblas_stream stream,
                                          size_t* size);

// byoblas_graph_run for versioned tensors, which stay the caller's. Refuses a read-only output.
byoblas_status byoblas_graph_run_versioned(const byoblas_graph* graph,
                                           const DLManagedTensorVersioned* const* inputs,
                                           size_t input_count,
                                           const DLManagedTensorVersioned* const* outputs,
                                           size_t output_count, byoblas_stream stream);

// Does ahead of time the planning, kernel loading and allocation of a run with such tensors, by
// this thread on this stream. Their data is never touched, and may be null (taken as aligned).
// The scratch of a large call is not kept, and so is not allocated here.
byoblas_status byoblas_graph_prepare(const byoblas_graph* graph, const byoblas_arguments* arguments,
                                     byoblas_stream stream);

// ---- Reports and tuning ------------------------------------------------------------------------
// Reports are JSON (docs/reports.md), valid until this thread asks for another.

// The steps that such tensors lower to. Data may be null, and constants need not be set.
byoblas_status byoblas_graph_describe(const byoblas_graph* graph,
                                      const byoblas_arguments* arguments, const char** report);

// The same with each step's time, taken on scratch buffers with cold weights. Blocks.
byoblas_status byoblas_graph_profile(const byoblas_graph* graph, const byoblas_arguments* arguments,
                                     const char** report);

// Called before each check or timing of a candidate. A result other than 0 cancels the tuning. It
// may not call byoblas.
typedef int (*byoblas_progress)(void* context, const char* problem, size_t done, size_t total);

// Times every candidate for each matmul of such a call, on scratch buffers, and keeps the winners,
// in the `tuning_file` too if that option is set. Blocks. Data and `progress` may be null.
byoblas_status byoblas_graph_tune(byoblas_graph* graph, const byoblas_arguments* arguments,
                                  int exhaustive, byoblas_progress progress, void* context,
                                  const char** report);

// The back ends, their devices and library versions, and why a back end is absent.
byoblas_status byoblas_devices(const char** report);

// ---- Memory, for programs that have no allocator of their own ----------------------------------

// 256-byte aligned; pinned for kDLCUDAHost or kDLROCMHost. No work may still use the memory when it
// is freed.
byoblas_status byoblas_memory_allocate(DLDevice device, size_t size, void** data);
void byoblas_memory_free(void* data);

// Copies between the host and `device`, either way, after the work on `stream`, and waits.
byoblas_status byoblas_memory_copy(DLDevice device, void* to, const void* from, size_t size,
                                   byoblas_stream stream);
byoblas_status byoblas_stream_synchronize(DLDevice device, byoblas_stream stream);

// ---- The pool ----------------------------------------------------------------------------------

// Frees what freed graphs have left, where no work uses it any more, as every new plan does. It
// never waits and spoils no capture, but it calls the driver, so it is not for static destructors.
byoblas_status byoblas_pool_collect(void);

// Counters of the whole process, as a report. Like byoblas_pool_trim and
// byoblas_pool_shutdown, it waits for calls in progress.
byoblas_status byoblas_pool_stats(const char** report);

// Gives back idle scratch and replays, and destroys the handles of threads that have ended.
// Destroying a handle waits for the device and ruins any capture that is open in the process.
byoblas_status byoblas_pool_trim(void);

// Does the same for every thread, waiting for the work that uses our memory. Later calls start
// afresh. Both pass over a context that you made yourself, unless it is current.
byoblas_status byoblas_pool_shutdown(void);

// NOLINTEND(modernize-*,performance-enum-size)

#ifdef __cplusplus
}
#endif

#endif  // BYOBLAS_BYOBLAS_H_
