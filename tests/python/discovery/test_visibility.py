"""The managers: each vendor's variables, amounts, and types of EC2."""

import os

import pytest
from trees import H100, VARIABLES, uuid

from tegula import discovery
from tegula.discovery import accelerators, manager, why_not


def visible(family):
    ids = manager(family).get_current_process_visible_accelerator_ids()
    return None if ids is None else ",".join(ids)


def give(family, ids):
    manager(family).set_current_process_visible_accelerator_ids(ids)
    return {name: os.environ[name] for name in VARIABLES if name in os.environ}


CUDA, ROCR, HIP = "CUDA_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES"
MASK, SELECTOR = "ZE_AFFINITY_MASK", "ONEAPI_DEVICE_SELECTOR"
NEURON, ASCEND = "NEURON_RT_VISIBLE_CORES", "ASCEND_RT_VISIBLE_DEVICES"

# These hold with the hardware and without it.
GRAMMARS = [
    ("nvidia", {CUDA: "-1"}, ""),
    ("nvidia", {CUDA: "NoDevFiles"}, ""),
    ("nvidia", {CUDA: "0,2,-1,1"}, "0,2"),
    ("nvidia", {CUDA: "1,0"}, "1,0"),  # PyTorch's 94472
    ("nvidia", {CUDA: "0,1,0"}, ""),  # Ray's 28064
    ("nvidia", {CUDA: " 3 , 1"}, "3,1"),
    ("nvidia", {CUDA: "0-2"}, "0"),
    ("nvidia", {CUDA: "1,,2"}, "1"),
    ("nvidia", {CUDA: f"1,{uuid(2)}"}, "1"),
    ("nvidia", {CUDA: "99999999999999999999"}, ""),
    ("nvidia", {"NVIDIA_VISIBLE_DEVICES": "0"}, None),
    ("amd", {ROCR: "2,3"}, "2,3"),  # PyTorch's 140318
    ("amd", {ROCR: "2,3,5", HIP: "2,0"}, "5,2"),  # Ray's 53737
    ("amd", {ROCR: "2,3", HIP: "1,2,0"}, "3"),
    ("amd", {ROCR: "1,2,1,3"}, "1,2"),
    ("amd", {ROCR: "1,GPU-XX,3"}, "1"),
    ("amd", {CUDA: "1"}, "1"),
    ("amd", {HIP: "2", CUDA: "1"}, "2"),
    ("amd", {"GPU_DEVICE_ORDINAL": "4"}, "4"),
    ("intel", {MASK: "3, 1"}, "1,3"),
    ("intel", {MASK: "0.0,0.1,2.1"}, "0,2"),
    ("intel", {SELECTOR: "level_zero:2,0"}, "0,2"),
    ("intel", {SELECTOR: "opencl:cpu;cuda:0"}, ""),
    ("intel", {SELECTOR: "level_zero:0,1.*,2;!*:0"}, "1,2"),
    ("intel", {MASK: "1,3", SELECTOR: "level_zero:1"}, "3"),
    ("intel", {MASK: "1,3", SELECTOR: "!*:1"}, "1"),
    ("intel", {SELECTOR: "level_zero:0;!opencl:*"}, "0"),
    ("musa", {"MUSA_VISIBLE_DEVICES": "2,1"}, "2,1"),
    ("neuron", {NEURON: "0-3"}, "0,1,2,3"),
    ("neuron", {NEURON: "3-5,6"}, "3,4,5,6"),
    ("tpu", {"TPU_VISIBLE_CHIPS": "2,3"}, "2,3"),
    ("gaudi", {"HABANA_VISIBLE_MODULES": "3,2"}, "3,2"),
    ("ascend", {ASCEND: "1, 2,3"}, "1"),
]

NEED_HARDWARE = [
    ("nvidia", {CUDA: "0,8,1"}, "0"),
    ("nvidia", {CUDA: f"{uuid(3)},GPU-a1"}, "3,1"),  # PyTorch's 90543
    ("nvidia", {CUDA: "GPU-a"}, ""),
    ("amd", {ROCR: "GPU-ab02,0"}, "2,0"),
    ("intel", {SELECTOR: "opencl:gpu"}, "0,1,2,3"),
    ("intel", {MASK: "", SELECTOR: "!opencl:*"}, "0,1,2,3"),
    ("ascend", {ASCEND: "1,3,8"}, "1,3"),
]


@pytest.mark.parametrize(("family", "variables", "ids"), GRAMMARS + NEED_HARDWARE, ids=str)
def test_grammars(tree, family, variables, ids):
    os.environ.update(variables)
    if (family, variables, ids) in GRAMMARS:
        assert visible(family) == ids
    tree.everything()
    assert visible(family) == ids
    if ids is not None:
        listed = [x for each in accelerators(family) for x in each.visible_ids]
        assert sorted(listed) == sorted(filter(None, ids.split(",")))


@pytest.mark.parametrize("family", discovery.FAMILIES)
def test_unset_means_all_and_empty_means_none(tree, family):
    tree.everything()
    assert visible(family) is why_not(family) is None
    count = manager(family).get_current_node_num_accelerators()
    variable = manager(family).get_visible_accelerator_ids_env_var()
    os.environ[variable] = "-1" if family == "intel" else ""
    assert visible(family) == ""
    assert why_not(family) == f'hidden by {variable}="{os.environ[variable]}"'
    assert manager(family).get_current_node_num_accelerators() == count


@pytest.mark.parametrize(
    ("family", "value", "message"),
    [
        ("neuron", "3,5,6", '"5" is not one more'),
        ("neuron", "1,0", '"0" is not one more'),
        ("neuron", "0-1,1", "twice"),
        ("neuron", "3-1", '"3-1" is not one of'),
        ("neuron", "0-999999999", "is not one of"),
        ("gaudi", "1,1", "twice"),
        ("ascend", "3,1", '"1" is less'),
    ],
)
def test_what_a_vendor_refuses_is_an_error(tree, family, value, message):
    tree.everything()
    variable = manager(family).get_visible_accelerator_ids_env_var()
    os.environ[variable] = value
    with pytest.raises(ValueError, match=f"{variable}=.*{message}"):
        visible(family)
    assert message in why_not(family)
    assert not any(each.visible for each in accelerators(family))


@pytest.mark.parametrize(
    ("family", "before", "ids", "after"),
    [
        ("nvidia", {}, [1, 0], {CUDA: "1,0"}),
        ("nvidia", {}, [], {CUDA: ""}),
        ("amd", {}, ["2"], {HIP: "2"}),  # Ray's 46563
        ("amd", {ROCR: "2,3"}, ["3"], {ROCR: "2,3", HIP: "1"}),
        ("intel", {SELECTOR: "level_zero:2,3"}, ["3", "2"], {MASK: "2,3"}),
        ("intel", {}, [], {MASK: "-1"}),
        ("neuron", {}, ["10", "9", "8"], {NEURON: "8,9,10"}),
        ("ascend", {}, {"7", "2"}, {ASCEND: "2,7"}),
        ("gaudi", {}, ["3", "2"], {"HABANA_VISIBLE_MODULES": "3,2"}),
    ],
)
def test_ids_are_written_as_the_vendor_reads_them(tree, family, before, ids, after):
    tree.everything()
    os.environ.update(before)
    assert give(family, ids) == after
    assert set(filter(None, visible(family).split(","))) == set(map(str, ids))


def test_part_of_a_tpu_host_is_told_its_bounds(tree):
    tree.tpu(4)
    assert give("tpu", range(4)) == {}
    bounds = {"TPU_CHIPS_PER_HOST_BOUNDS": "1,2,1", "TPU_HOST_BOUNDS": "1,1,1"}
    assert give("tpu", [2, 3]) == {"TPU_VISIBLE_CHIPS": "2,3"} | bounds
    assert give("tpu", [1])["TPU_CHIPS_PER_HOST_BOUNDS"] == "1,1,1"
    assert give("tpu", range(4)) == {"TPU_VISIBLE_CHIPS": "0,1,2,3"}


@pytest.mark.parametrize(
    ("family", "ids", "message"),
    [
        ("neuron", [1, 3], "gap"),
        ("nvidia", [1, 1], "twice"),
        ("nvidia", ["0,1"], "no id"),
        ("nvidia", [0, uuid(1)], "another kind"),
        ("musa", [uuid(0)], "no id"),
        ("amd", [0], f"hidden by {ROCR}"),
    ],
)
def test_wrong_ids_change_nothing(tree, family, ids, message):
    tree.nvidia(H100)
    os.environ[ROCR] = "1"
    before = dict(os.environ)
    with pytest.raises(ValueError, match=message):
        give(family, ids)
    assert os.environ == before


@pytest.mark.parametrize("family", discovery.FAMILIES)
@pytest.mark.parametrize(("value", "is_written"), [("1", False), ("TRUE", False), ("0", True)])
def test_noset(family, value, is_written):
    variable = manager(family).get_visible_accelerator_ids_env_var()
    os.environ[f"RAY_EXPERIMENTAL_NOSET_{variable}"] = value
    assert bool(give(family, ["0"])) == is_written


@pytest.mark.parametrize(
    ("family", "resource", "valid"),
    [
        ("nvidia", "GPU", [0, 0.5, 1, 2.0, 3]),
        ("neuron", "neuron_cores", [0, 1, 2.0, 3]),
        ("gaudi", "HPU", [0, 1, 2.0, 3]),
        ("tpu", "TPU", [1, 2.0]),
        ("ascend", "NPU", [0, 0.5, 1, 2.0, 3]),
    ],
)
def test_amounts(family, resource, valid):
    assert manager(family).get_resource_name() == resource
    for amount in (-1, 0, 1e-5, 0.5, 1, 1.5, 2.0, 3, float("nan"), float("inf")):
        is_valid, message = manager(family).validate_resource_request_quantity(amount)
        assert is_valid == (amount in valid)
        assert message is None if is_valid else resource in message


def test_ec2():
    neuron = manager("neuron")
    cores = {"inf1.6xlarge": 16, "INF2.48xlarge": 24, "trn1n.32xlarge": 32, "trn2.48xlarge": 64}
    assert {x: neuron.get_ec2_instance_num_accelerators(x, {}) for x in cores} == cores
    assert neuron.get_ec2_instance_accelerator_type("trn2.3xlarge") == "aws-neuron-core"

    gpus = [{"Name": "Radeon Pro V520", "Manufacturer": "AMD", "Count": 2}]
    instances = {"g4ad.8xlarge": {"GpuInfo": {"Gpus": gpus}}}
    for family in discovery.FAMILIES:
        count = manager(family).get_ec2_instance_num_accelerators("g4ad.8xlarge", instances)
        kind = manager(family).get_ec2_instance_accelerator_type("g4ad.8xlarge", instances)
        assert (count, kind) == ((2, "Radeon Pro V520") if family == "amd" else (None, None))


def test_unknown_names():
    for function in (manager, why_not, accelerators):
        with pytest.raises(ValueError, match="abacus"):
            function("abacus")
