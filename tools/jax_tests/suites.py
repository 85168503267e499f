"""Which of JAX's tests are run, on what pretended device, and which are left out and why."""

import dataclasses
from typing import Literal

Device = Literal["cpu", "tpu", "gpu"]

SEED = 0

# The only reasons to leave a test out. What Tegula merely lacks is a failure.
COMPILER_OUTPUT = "inspects the TPU's or GPU's compiler or its output"
COMPILE_ERROR = "expects an error from the TPU's or GPU's compiler"
HARDWARE = "inspects the hardware"
SEVERAL_DEVICES = "needs several GPUs"


@dataclasses.dataclass(frozen=True)
class Suite:
    """One file of `tests/pallas`."""

    # What the tests are told that they run on: a CPU, a TPU or a Hopper GPU.
    device: Device = "cpu"
    tpu_version: int = 6
    # The most cases to take of each parameterised test method, or None for all of them.
    cases: int | None = None
    # How many examples Hypothesis draws for a test.
    examples: int = 3
    # How many host devices there are.
    devices: int = 1
    # For each reason, patterns of `Class.method`, where the class is the one that defines it.
    excluded: dict[str, tuple[str, ...]] = dataclasses.field(default_factory=dict)


SUITES = {
    "pallas_test": Suite(),
    "ops_test": Suite(),
    "indexing_test": Suite(examples=10),
    "pallas_vmap_test": Suite(),
    "gpu_ops_test": Suite(),
    "gpu_attention_test": Suite(),
    "tpu_pallas_test": Suite(),
    "pallas_shape_poly_test": Suite(),
    "tpu_ops_test": Suite(
        "tpu",
        cases=12,
        excluded={COMPILE_ERROR: ("OpsTest.test_unsigned_dtype_dot_raises",)},
    ),
    "tpu_pallas_state_test": Suite(
        "tpu",
        excluded={
            COMPILER_OUTPUT: (
                "PinnedBufferTest.test_basic*",
                "CoreMapTest.test_kernel_with_output_memory_space",
            ),
            HARDWARE: ("CoreMapTest.test_can_query_core_index",),
        },
    ),
    "tpu_pallas_async_test": Suite(
        "tpu",
        devices=4,
        excluded={HARDWARE: ("PallasCallAsyncCopyTest.test_axis_dict_with_core_single_device",)},
    ),
    "tpu_pallas_pipeline_test": Suite("tpu", cases=6),
    "tpu_pallas_random_test": Suite("tpu", devices=4),
    "tpu_all_gather_test": Suite("tpu", tpu_version=5, examples=10, devices=8),
    "tpu_pallas_distributed_test": Suite(
        "tpu",
        devices=4,
        excluded={COMPILER_OUTPUT: ("PallasKernelMetadataDistributedTest.*",)},
    ),
    "tpu_gmm_test": Suite("tpu", examples=2),
    # Five cases in six skip themselves on this TPU.
    "tpu_paged_attention_kernel_test": Suite("tpu", cases=72),
    "tpu_splash_attention_kernel_test": Suite("tpu", cases=3, examples=2),
    "mosaic_gpu_test": Suite(
        "gpu",
        cases=3,
        excluded={
            COMPILER_OUTPUT: (
                "*_ptx",
                "PallasCallTest.test_cond_get_arch",
                "PallasCallTest.test_copy_gmem_to_smem_clamped_arrivals",
                "PallasCallTest.test_copy_gmem_to_smem_contiguous",
                "PallasCallTest.test_griddepcontrol",
                "PallasCallTest.test_line_info",
                "PallasCallTest.test_print_layout",
                "PallasCallTest.test_reduction_with_more_scratch_uses_less_synchronization",
                "PallasCallSm90ATest.test_wgmma_accumulator_load_with_custom_wait",
                "SemaphoreTest.test_basic",
                "SemaphoreTest.test_lowering",
                "SemaphoreTest.test_with_profiler",
                "WarpSpecializedPipelineTest.test_collective",
            ),
            COMPILE_ERROR: (
                "MosaicGPUPoisonTest.test_poison_buffers_nyi",
                "PallasCallTest.test_barrier_test_is_rejected_in_non_warp_context",
                "PallasCallTest.test_lowering_error_context",
                "PallasCallTest.test_reduction_fails_on_too_little_scratch_bytes_*",
                "PallasCallTest.test_swizzled_dimension_dynamic_slice_raises_*",
                "PallasCallTest.test_while_loop_layout_mismatch",
                "PallasCallSm90ATest.test_collapsing_several_non_unit_tiled_dimensions_raises",
                "PallasCallWarpPrimitiveSemanticsTest.test_errors_when_closing_over_array",
                "PallasCallWarpPrimitiveSemanticsTest.test_inline_mgpu_in_warp_rejects_non_scalar",
                "PallasCallWarpPrimitiveSemanticsTest.test_non_scalar_load_raises",
            ),
            HARDWARE: (
                "HelpersTest.test_dynamic_work_scheduling*",
                "PallasCallTest.test_profiler*",
            ),
            SEVERAL_DEVICES: (
                "DistributedTest.*",
                "PallasCallTest.test_lower_with_abstract_mesh",
            ),
        },
    ),
    # Each of these loads a kernel that was compiled for a TPU or a GPU.
    "export_back_compat_pallas_test": Suite("tpu", excluded={COMPILER_OUTPUT: ("CompatTest.*",)}),
    "pallas_error_handling_test": Suite(
        "tpu",
        excluded={
            COMPILE_ERROR: (
                "PallasErrorHandlingTest.test_index_with_f32_verification_error",
                "PallasErrorHandlingTest.test_infeasible_1d_block_spec_raises",
                "PallasErrorHandlingTest.test_non_singular_stride",
            ),
        },
    ),
}
