"""The rules that translate primitives. Importing a module registers its rules."""

from tegula._pallas._rules import (  # noqa: F401
    control,
    conversions,
    dots,
    elementwise,
    indexing,
    memory,
    mosaic_gpu,
    mosaic_gpu_layouts,
    mosaic_gpu_warps,
    printing,
    random,
    reductions,
    shapes,
    sorting,
    special,
    tpu_copies,
    tpu_pipeline,
    tpu_random,
    tpu_semaphores,
    tpu_vectors,
)
