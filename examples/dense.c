// relu(x w + b) on the CPU through the C API, from a graph as TVM emits it.
#include <stdio.h>

#include "byoblas/byoblas.h"

static const char kGraph[] =
    "{\"nodes\": ["
    "{\"op\":\"input\",\"name\":\"x\",\"attrs\":{\"shape\":[[-1,2]],\"dtype\":[\"float32\"]}},"
    "{\"op\":\"input\",\"name\":\"w\",\"attrs\":{\"shape\":[[2,2]],\"dtype\":[\"float32\"]}},"
    "{\"op\":\"input\",\"name\":\"b\",\"attrs\":{\"shape\":[[2]],\"dtype\":[\"float32\"]}},"
    "{\"op\":\"kernel\",\"name\":\"cublas.matmul_bias_relu\",\"inputs\":[[0,0],[1,0],[2,0]]}"
    "], \"heads\": [[3,0]]}";

static DLTensor Floats(float* data, int32_t ndim, int64_t* shape) {
  return (DLTensor){data, {kDLCPU, 0}, ndim, {kDLFloat, 32, 1}, shape, NULL, 0};
}

int main(void) {
  float x[] = {1, 2}, w[] = {3, 4, 5, 6}, b[] = {1, -20}, y[] = {-1, -1};
  int64_t row[] = {1, 2}, square[] = {2, 2};
  const DLTensor inputs[] = {Floats(x, 2, row), Floats(w, 2, square), Floats(b, 1, square)};
  const DLTensor output = Floats(y, 2, row);
  byoblas_graph* graph = NULL;
  byoblas_status status = byoblas_graph_load(kGraph, sizeof(kGraph) - 1, "dense", &graph);
  if (!status) status = byoblas_graph_run(graph, &(byoblas_arguments){inputs, 3, &output, 1}, NULL);
  if (status) fprintf(stderr, "%s\n", byoblas_last_error());
  byoblas_graph_free(graph);
  printf("y = [%g, %g]\n", y[0], y[1]);
  return y[0] == 14 && y[1] == 0 ? 0 : 1;
}
