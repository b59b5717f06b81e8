// The functions that the driver links in for graphs, and the graph that is running.
extern "C" __global__ void decide(cudaGraphConditionalHandle h, const int* v) { cudaGraphSetConditional(h, *v > 0); }
extern "C" __global__ void follow(cudaGraphExec_t graph) { cudaGraphLaunch(graph, cudaStreamGraphTailLaunch); }
extern "C" __global__ void current(cudaGraphExec_t* graph) { *graph = cudaGetCurrentGraphExec(); }
extern "C" __global__ void update(cudaGraphDeviceNode_t node, int* x) {
  cudaGraphKernelNodeSetParam(node, 0, x, 4);
  cudaGraphKernelNodeSetEnabled(node, true);
  cudaGraphKernelNodeSetGridDim(node, dim3(*x));
  cudaGraphKernelNodeUpdatesApply((cudaGraphKernelNodeUpdate*)x, 2);
}
