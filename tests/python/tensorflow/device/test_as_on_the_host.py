"""Tests of host mode that hold as they are when the default device is Tegula's.

They include the kinds of fault by which other plugins have hurt their users. Those of memory, XLA
and the self-test are in test_platform.py, test_eager.py and ../test_device_mode.py, and those of
state in test_state.py.
"""

import pytest
import test_functions as functions
import test_known_failures as failures
import test_sessions as sessions
import test_updates as updates
import test_weights as weights
from on_device import FULL_ON_OPENCL, LAUNCHES
from support import counting
from test_sessions import session  # noqa: F401

pytestmark = FULL_ON_OPENCL

ALWAYS = [
    failures.test_no_fused_activation_is_skipped,
    failures.test_random_state_advances_and_a_seed_replays,
    failures.test_random_nodes_in_and_outside_a_loop_have_their_own_streams,
    failures.test_stateless_integers_equal_tensorflows,
    failures.test_running_out_of_memory_is_reported_as_that_and_the_process_goes_on,
    sessions.test_any_tensor_may_be_fetched_or_fed,
    sessions.test_v1_control_flow,
]

WITH_FULL = [
    failures.test_sorting_is_right_on_both_sides_of_every_tile_size,
    failures.test_fine_tuning_tracks_stock_over_many_steps,
    failures.test_batch_norm_honours_every_attribute_value,
    failures.test_a_default_gru_trains_on_an_embedding,
    failures.test_a_grouped_convolution_trains,
    functions.test_an_unknown_rank_is_left_to_tensorflow,
    functions.test_an_unsupported_op_makes_two_clusters,
    functions.test_an_untaken_branch_does_not_fail,
    functions.test_switch_case,
    functions.test_nested_loops_with_a_branch,
    functions.test_the_gradient_of_a_recurrent_layer_is_clustered,
    functions.test_a_sum_that_grappler_takes_apart_to_save_memory_does_not_split,
    functions.test_shapes_stay_known_across_an_unsupported_op,
    functions.test_the_gradient_of_a_loop_whose_shapes_tensorflow_infers_wrongly,
    functions.test_eight_threads_call_one_function,
    functions.test_new_batch_sizes_hardly_compile,
    functions.test_unknown_extents_may_be_equal_or_broadcast,
    functions.test_inputs_may_contradict_their_static_shape,
    functions.test_bad_input_raises_what_stock_raises,
    sessions.test_the_next_run_uses_the_new_weights,
    sessions.test_a_v1_optimizer_trains_as_in_stock,
    sessions.test_a_fed_weight_is_never_kept,
    sessions.test_a_cluster_does_not_wait_for_its_own_output,
    sessions.test_a_variable_may_be_assigned_the_same_array_again,
    sessions.test_a_partial_run_does_not_wait_for_later_feeds,
    updates.test_reads_between_updates_see_exactly_what_the_variables_hold,
    updates.test_one_variable_under_two_handles,
    updates.test_other_effects_keep_their_place,
    updates.test_updates_in_loops_and_branches,
    updates.test_concurrent_updates_are_not_lost,
    weights.test_the_next_call_uses_the_new_weights,
    weights.test_weights_that_enter_a_loop_are_still_weights,
    weights.test_one_function_serves_two_sets_of_weights,
    weights.test_a_dropped_function_leaves_nothing,
]

globals().update({test.__name__: test for test in ALWAYS})
globals().update({test.__name__: pytest.mark.full(test) for test in WITH_FULL})


@pytest.fixture(autouse=True)
def device_launches():
    with counting() as run:
        yield
    assert run.stats[LAUNCHES] > 0, "the device ran nothing"
