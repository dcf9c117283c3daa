import subprocess

import pytest

from tests.openmp.running import run
from tests.support import compilers
from tests.support.processes import python, quiet_output

FORMS = ["classic", "emi"]
ALLOC, TO_DEVICE, DELETE, DISASSOCIATE = 1, 2, 4, 6
NEVER, ALWAYS = 1, 5


def parse(output):
    """Return (callback, fields) for each line of the tool's."""
    rows = (line.split()[1:] for line in output.splitlines() if line.startswith("ompt "))
    return [
        (name, {key: int(value) for key, value in (field.split("=") for field in fields)})
        for name, *fields in rows
    ]


@pytest.fixture
def watch(scenes, ompt_tool):
    def watch(scene, form, *options):
        environment = {**ompt_tool, "PRINTER_FORM": form}
        return parse(quiet_output(run(scenes, scene, options=options, env=environment)))

    return watch


def comparable(events):
    """Keep what LLVM has too. Ids become their order of appearance, and addresses go."""
    kept, ids = [], {}
    for name, fields in events:
        unused_device = name.startswith("device") and fields["device"] != 0
        if unused_device or name.startswith(("map", "device_unload")):
            continue
        fields = {k: v for k, v in fields.items() if k not in ("source", "destination", "module")}
        fields.pop("tracing", None)  # LLVM gives a look-up function that finds nothing.
        if name.startswith("data_op") and fields["kind"] in (DELETE, DISASSOCIATE):
            del fields["bytes"]  # LLVM gives 0.
        if not name.endswith("_emi"):
            fields.pop("target", None)  # LLVM gives 0 for data constructs.
        for key in sorted(fields.keys() & {"target", "op"}):
            fields[key] = fields[key] and ids.setdefault((key, fields[key]), len(ids) + 1)
        kept.append((name, fields))
    return kept


@pytest.mark.parametrize("form", FORMS)
def test_the_events_are_llvms_in_llvms_order(watch, scenes, ompt_tool, form):
    environment = {**compilers.llvm_environment(22), **ompt_tool, "PRINTER_FORM": form}
    theirs = subprocess.run(
        [scenes, "constructs"], env=environment, capture_output=True, text=True, check=True
    )
    expected = comparable(parse(theirs.stdout))
    assert len(expected) > 40
    assert comparable(watch("constructs", form)) == expected


@pytest.mark.parametrize("form", FORMS)
def test_map_and_unload_arrive_although_libomp_says_never(watch, form):
    events, suffix = watch("constructs", form), "_emi" * (form == "emi")
    answers = {k: v for name, fields in events if name == "register" for k, v in fields.items()}
    assert {name for name in answers if answers[name] != ALWAYS} == {
        "device_unload",
        f"target_map{suffix}",
    }
    assert answers["device_unload"] == answers[f"target_map{suffix}"] == NEVER

    maps = [fields for name, fields in events if name == f"map{suffix}"]
    to, from_, alloc, release, delete = 1, 2, 4, 8, 16
    assert [item["flags"] for item in maps] == [
        *(to | from_, to),
        *(to, alloc),
        to,
        *(from_, to),
        from_,
        *(release, delete),
    ]
    copy = next(f for name, f in events if "data_op" in name and f["kind"] == TO_DEVICE)
    assert all(maps[0][key] == copy[key] for key in ("source", "destination", "bytes", "target"))

    load = next(fields for name, fields in events if name == "device_load")
    assert events[-3:] == [
        ("device_unload", {"device": 0, "module": load["module"]}),
        ("device_finalize", {"device": 0}),
        ("finalize", {}),
    ]


def test_a_pointer_attachment_is_no_map_item(watch):
    sizes = {fields["bytes"] for name, fields in watch("pointing", "emi") if name == "map_emi"}
    assert sizes == {17 * 8, 256 * 8}


def test_classic_operations_carry_the_id_of_their_construct(watch):
    current, seen = 0, []
    for name, fields in watch("constructs", "classic"):
        if name == "target" and fields["endpoint"] == 1:
            current = fields["target"]
            seen.append(current)
        assert name == "register" or fields.get("target", current) == current
        if name == "target" and fields["endpoint"] == 2:
            current = 0
    assert len({0, *seen}) == 7


def test_emi_wins_where_both_forms_are_registered(watch):
    names = {name for name, _ in watch("wasteful", "both")}
    assert {"target_emi", "data_op_emi", "submit_emi", "map_emi"} <= names
    assert not names & {"target", "data_op", "submit", "map"}


def test_classic_allocations_have_addresses_and_fills_have_sources(watch):
    alloc, fill, delete = (f for name, f in watch("filling", "classic") if name == "data_op")
    assert (alloc["kind"], fill["kind"], delete["kind"]) == (ALLOC, TO_DEVICE, DELETE)
    assert alloc["destination"] == fill["destination"] == delete["source"] != 0
    assert fill["first"] == 7


def test_regions_on_other_threads_and_nowait_stay_paired(watch):
    endpoints = {}
    for name, fields in watch("threads", "emi"):
        if "endpoint" in fields:
            key = name, fields["target"], fields.get("op")
            endpoints.setdefault(key, []).append(fields["endpoint"])
    assert sum(name == "target_emi" for name, _, _ in endpoints) == 4
    assert all(pair == [1, 2] for pair in endpoints.values())


def test_a_device_has_no_tracing_interface(watch):
    (device,) = (fields for name, fields in watch("filling", "emi") if name == "device_initialize")
    assert device["tracing"] == 0


@pytest.mark.parametrize("form", FORMS)
def test_nowait_constructs_have_their_own_kinds(watch, form):
    kinds = [fields["kind"] for name, fields in watch("deferred", form) if "target" in name]
    target, target_nowait, enter_nowait, exit_nowait, update_nowait = 1, 9, 10, 11, 12
    assert kinds[::2] == kinds[1::2]
    assert kinds[::2] == [enter_nowait, target_nowait, update_nowait, exit_nowait, target]


def test_a_strict_device_gives_the_same_events_and_starts_the_tool_once(watch):
    strict, plain = watch("constructs", "emi", "--strict"), watch("constructs", "emi")
    for _, fields in (*strict, *plain):  # The host's number is the count of devices.
        fields.pop("from", None), fields.pop("to", None)
    assert comparable(strict) == comparable(plain)


def test_a_library_in_python_reaches_the_tool(build, ompt_tool):
    script = """
        import sys
        from pyoffload import openmp
        openmp.load(sys.argv[1]).advance()
    """
    library = build("../../openmp/scenes/library.c", "-shared", "-fPIC", "-DSTEP=1")
    done = python(script, library, env={**ompt_tool, "PRINTER_FORM": "emi"})
    names = [name for name, _ in parse(quiet_output(done))]
    assert "submit_emi" in names
    assert names[-3:] == ["device_unload", "device_finalize", "finalize"]
