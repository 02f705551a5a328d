"""Tensors by name, in the safetensors format."""

import json
import re
import subprocess
import sys
from pathlib import Path

import numpy
import pytest

import libzap

HERE = Path(__file__).parent
ZAPCTL = Path(libzap.__file__).parent / "bin/zapctl"
TYPES = "bool uint8 int8 uint16 int16 float16 uint32 int32 float32 uint64 int64 float64 complex64"


def of_every_type():
    arrays = {name: numpy.arange(6).reshape(2, 3).astype(name) for name in TYPES.split()}
    return {**arrays, "scalar": numpy.array(2.5), "empty": numpy.zeros((0, 4), "int8")}


def assert_same(found, wanted):
    assert sorted(found) == sorted(wanted)
    for name, array in wanted.items():
        assert found[name].dtype == array.dtype and numpy.array_equal(found[name], array), name


def test_every_dtype_and_shape_comes_back_aligned_and_read_only(weights):
    weights.store_tensors(of_every_type(), metadata={"naïve": "text"})
    with weights.hold() as version:
        found = version.tensors()
        assert version.metadata() == {"naïve": "text"}
        assert list(version.tensors(["int8"])) == ["int8"]
    assert_same(found, of_every_type())
    assert all(array.flags.aligned and not array.flags.writeable for array in found.values())
    with pytest.raises(ValueError):
        found["int8"].flags.writeable = True
    state = {name: numpy.ones_like(array) for name, array in found.items()}
    weights.load_tensors(state)
    assert_same(state, of_every_type())


def test_arrays_in_another_order_are_stored_by_their_values(weights):
    square = numpy.arange(16, dtype="int32").reshape(4, 4)
    weights.store_tensors({"t": square.T, "gaps": square[::2], "big": square.astype(">i4")})
    assert_same(weights.hold().tensors(), {"t": square.T, "gaps": square[::2], "big": square})


def test_a_file_of_the_safetensors_library_opens_as_arrays(weights, client):
    """The file is of_every_type(), as the library's save_file() has written it."""
    file = HERE / "every_type.safetensors"
    subprocess.run([ZAPCTL, "write", "weights", file, "-x", client.address], check=True)
    assert_same(weights.hold().tensors(), of_every_type())


def test_the_safetensors_library_reads_what_was_stored(weights):
    library = pytest.importorskip("safetensors.numpy")
    weights.store_tensors(of_every_type(), metadata={"step": "1"})
    assert_same(library.load(weights.load()), of_every_type())


def test_a_load_fetches_only_the_changed_blocks_of_its_own_names(weights, model):
    weights.store_tensors(model, metadata={"step": "9"})
    shard = {name: numpy.zeros_like(model[name]) for name in list(model)[::2]}
    assert weights.load_tensors(shard).moved_bytes == sum(each.nbytes for each in shard.values())
    assert weights.load_tensors(shard).moved_bytes == 0

    model["layer.4"][50] += 1
    model["layer.17"][50] += 1
    weights.store_tensors(model, metadata={"step": "10"})
    shard["layer.8"][0, 0] = -1
    changes = weights.load_tensors(into=shard)
    assert {"layer.4", "layer.8"} <= set(changes.names) and len(changes.names) <= 4
    assert changes.moved_bytes <= 3 * 65536
    assert_same(shard, {name: model[name] for name in shard})


def test_tied_weights_load(weights):
    weights.store_tensors({"in": numpy.arange(4), "out": numpy.arange(4)})
    shared = numpy.zeros(4, int)
    weights.load_tensors({"in": shared, "out": shared})
    assert list(shared) == [0, 1, 2, 3]
    weights.store_tensors({"in": numpy.arange(4), "out": numpy.ones(4, int)})
    with pytest.raises(libzap.UsageError, match="their tensors differ"):
        weights.load_tensors({"in": shared, "out": shared})


@pytest.mark.parametrize(
    "name, array, error, cause",
    [
        ("absent", numpy.zeros(4), libzap.NotFoundError, "no tensor 'absent'"),
        ("b", numpy.zeros(4, "int64"), libzap.UsageError, r"is F64 \[4\].*is I64"),
        ("b", numpy.zeros((2, 2)), libzap.UsageError, r"is F64 \[2, 2\]"),
        ("b", numpy.zeros(8)[::2], libzap.UsageError, "not contiguous"),
        ("b", numpy.frombuffer(bytes(32)), libzap.UsageError, "read-only"),
        ("b", numpy.zeros(4, "O"), libzap.UsageError, "dtype object"),
        ("b", [0.0] * 4, TypeError, "not an array"),
    ],
)
def test_a_load_that_cannot_work_changes_no_array(local, name, array, error, cause):
    weights = local.create("weights", "8KiB", versioned=True)
    weights.store_tensors({"a": numpy.ones(4), "b": numpy.ones(4)})
    state = {"a": numpy.zeros(4), name: array}
    with pytest.raises(error, match=cause):
        weights.load_tensors(state)
    assert not state["a"].any()


def file_of(header, data=b""):
    text = header if isinstance(header, bytes) else json.dumps(header).encode()
    return len(text).to_bytes(8, "little") + text + data


def tensor(shape, offsets, dtype="U8"):
    return {"dtype": dtype, "shape": shape, "data_offsets": offsets}


def test_a_malformed_header_is_an_exception(local):
    weights = local.create("weights", "1MiB", versioned=True)
    for value in (
        b"short",
        b"\xff" * 100,
        file_of(b"{"),
        file_of(b"\xff\xfe"),
        file_of(b"[" * 100_000),
        file_of([]),
        file_of({"__metadata__": {"a": 1}}),
        file_of({"a": None}),
        file_of({"a": tensor([2], [0, 2])}, b"1"),
        file_of({"a": tensor([2], [0, 2])}, b"123"),
        file_of({"a": tensor([3], [0, 2])}, b"12"),
        file_of({"a": tensor([-1, -2], [0, 2])}, b"12"),
        file_of({"a": tensor([2.0], [0, 2])}, b"12"),
        file_of({"a": tensor([2], [-2, 0])}, b"12"),
        file_of({"a": tensor([0, 2**62, 2**62], [0, 0])}),
        file_of({"a": tensor([1] * 100, [0, 1])}, b"1"),
        file_of({"a": tensor([2], [0, 2]), "b": tensor([2], [1, 3])}, b"123"),
    ):
        weights.store(value)
        with pytest.raises(libzap.FormatError, match="not a safetensors file"):
            weights.hold().tensors()
    weights.store(file_of({"a": tensor([1], [0, 2], "BF16"), "b": tensor([1], [2, 3])}, b"123"))
    assert weights.hold().tensors(["b"])["b"] == ord("3")
    with pytest.raises(libzap.UsageError, match='try framework="torch"'):
        weights.hold().tensors()


def private_bytes():
    status = Path("/proc/self/status").read_text()
    return 1024 * int(status.partition("RssAnon:")[2].split()[0])


def test_opening_on_shm_takes_no_private_memory_for_the_tensors(local):
    weights = local.create("weights", "65MiB", versioned=True)
    weights.store_tensors({"a": numpy.ones(64 << 20, "uint8")})
    before = private_bytes()
    found = weights.hold().tensors()
    assert found["a"].min() == 1
    assert private_bytes() - before < 4 << 20


def test_torch_tensors_go_both_ways_and_a_write_to_one_stays_private(weights):
    torch = pytest.importorskip("torch")
    module = torch.nn.Linear(300, 200).to(torch.bfloat16)
    stored = {
        **dict(module.named_parameters()),
        "mask": torch.tensor([True, False]),
        "turned": torch.arange(6).reshape(2, 3).T,
        "scalar": torch.tensor(1.5),
        "empty": torch.zeros(0, 3),
    }
    weights.store_tensors(stored)
    version = weights.hold()
    found = version.tensors(framework="torch")
    assert all(torch.equal(found[name], each) for name, each in stored.items())
    found["weight"].zero_()
    assert torch.equal(version.tensors(framework="torch")["weight"], module.weight)

    other = torch.nn.Linear(300, 200).to(torch.bfloat16)
    version.load_tensors(into=other.state_dict())
    assert torch.equal(other.weight, module.weight)
    with pytest.raises(libzap.UsageError, match="on the device meta"):
        weights.store_tensors({"a": torch.zeros(1, device="meta")})


def test_torch_cannot_crash_by_writing_to_a_read_only_array(weights):
    torch = pytest.importorskip("torch")
    weights.store_tensors({"a": numpy.ones(10)})
    torch.set_warn_always(True)
    with pytest.warns(UserWarning, match="not writable"):
        torch.from_numpy(weights.hold().tensors()["a"]).zero_()
    assert weights.hold().tensors()["a"].all()


def test_a_published_tensor_keeps_its_memory_when_the_model_gets_other_memory(client):
    torch = pytest.importorskip("torch")
    tensor = torch.ones(1 << 20)
    with client.publish("frozen", tensor, every=None) as publication:
        publication.commit()
        tensor.data = torch.zeros(1)
        other = torch.full((1 << 20,), 2.0)
        region = client.open("frozen")
        region.pull()
        assert region.load() == (other / 2).numpy().tobytes()


def test_autograd_notices_a_load_and_a_negated_view_is_refused(weights):
    torch = pytest.importorskip("torch")
    weights.store_tensors({"a": torch.full((3,), 5.0)})
    version = weights.hold()
    for load in (lambda a: version.load_tensors({"a": a}), lambda a: version.read_into(0, a)):
        parameter = torch.ones(3, requires_grad=True)
        loss = (parameter * parameter).sum()
        load(parameter)
        with pytest.raises(RuntimeError, match="inplace operation"):
            loss.backward()
    with pytest.raises(libzap.UsageError, match="resolve_neg"):
        weights.store(torch.tensor([2j]).conj().imag)
    with pytest.raises(TypeError, match="state_dict"):
        weights.store_tensors(torch.nn.Linear(1, 1))


def test_the_example_runs():
    example = HERE.parents[1] / "docs/examples/weights.py"
    output = subprocess.check_output([sys.executable, example, "demo"], text=True, timeout=50)
    assert output.count("has step 5") == 2


def test_the_manuals_code_runs(daemon, capsys):
    page = (HERE.parents[1] / "docs/python.md").read_text()
    code = "".join(re.findall(r"```python\n(.*?)```", page, re.DOTALL))
    code = code.replace("sock:localhost:20000", daemon.sock_address).replace("2GiB", "2MiB")
    exec(code.replace("shm:localhost:20000", daemon.address), {})
    printed = capsys.readouterr().out.splitlines()
    assert printed == ["1 ('embedding',) 256000", "64000.0", "['bias', 'embedding']", "b'HELLO'"]
