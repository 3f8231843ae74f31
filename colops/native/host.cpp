// The host library: every kernel built for the `cpu` device, and the host code that runs without the GIL.
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <condition_variable>
#include <functional>
#include <memory>
#include <mutex>
#include <new>
#include <system_error>
#include <thread>
#include <utility>
#include <vector>

namespace colops {

#include "warp.cuh"

#include "../parquet/byte_stream_split.cu"
#include "../kernels/compare.cu"
#include "../parquet/decode.h"
#include "../parquet/delta_binary_packed.cu"
#include "../parquet/delta_byte_array.cu"
#include "../parquet/delta_length_byte_array.cu"
#include "../parquet/dictionary.cu"
#include "../parquet/footer.h"
#include "../parquet/levels.cu"
#include "../parquet/load.h"
#include "../parquet/lz4.cu"
#include "../parquet/nvcomp.cu"
#include "../parquet/plain.cu"
#include "../parquet/rle.cu"
#include "../parquet/snappy.cu"
#include "../kernels/heaps/heap.cu"
#include "../keys/key_index.cu"
#include "../kernels/primitives/masks.cu"
#include "../kernels/primitives/numbers.cu"
#include "../kernels/moves/scatter.cu"
#include "../kernels/primitives/ranges.cu"
#include "../kernels/primitives/prefix_sum.cu"
#include "../kernels/moves/gather.cu"
#include "../kernels/moves/gather_packed.cu"
#include "../runtime/inherit.cu"
#include "transfer.h"

#include "generated.h"

}  // namespace colops
