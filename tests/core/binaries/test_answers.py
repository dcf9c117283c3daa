"""`supports`, `diff`, the sizes of `inspect`, and how long and how safe the output is."""

import json

import pytest
from markdown_it import MarkdownIt

import pyoffload
from tests.core.images import builders as make
from tests.core.images.builders import cuda_library, sample
from tests.support.cli import pyoffload as run
from tests.support.gpu_builds import fatbin
from tests.support.tools import SAMPLES


@pytest.fixture
def write(tmp_path):
    def write(name, data):
        (tmp_path / name).write_bytes(data)
        return tmp_path / name

    return write


def library(**units):
    return cuda_library(*(fatbin(kernel, archs) for kernel, archs in units.items()))


def support(*arguments, **options):
    results = json.loads(run("supports", "--json", *arguments, **options).stdout)["results"]
    return [{g["arch"]: (g["support"], g["oldest_driver"]) for g in r["gpus"]} for r in results]


def test_supports_answers_for_every_generation_of_each_file(write):
    mixed = write("k.so", library(a="75 80 p80", b="80 p80"))
    files = (
        mixed,
        SAMPLES / "hip_cov5.hsaco",
        SAMPLES / "spirv_fp64.spv",
        SAMPLES / "no_device_code.so",
    )
    environment = {"HSA_OVERRIDE_GFX_VERSION": "10.3.0", "CUDA_FORCE_PTX_JIT": "1"}
    nvidia, amd, intel, cpu = support(*files, env=environment)
    assert [nvidia[f"sm_{sm}"] for sm in (70, 75, 86, 107)] == [
        ("none", ""),
        ("partial", "CUDA 13.0 (driver 580)"),
        ("native", "CUDA 13.0 (driver 580)"),
        ("jit", "CUDA 13.4 (driver 615)"),
    ]
    assert {gpu: s for gpu, s in amd.items() if s[0] != "none"} == {
        "gfx90a": ("native", "ROCm 5.6")
    }
    assert (intel["pvc"], intel["dg2"]) == (("jit", ""), ("none", ""))
    assert set(cpu.values()) == {("none", "")}


def test_a_package_supports_what_all_its_members_do_unless_they_are_alternatives(write):
    wheel = write("x.whl", make.wheel({"a.so": library(k="80"), "b.so": library(k="80 90")}))
    assert support(wheel)[0]["sm_90"][0] == "partial"
    assert support(wheel, "--alternatives", "*.so")[0]["sm_90"][0] == "native"


def test_supports_gives_no_answer_for_what_it_could_not_read(write):
    done = run(
        "supports", "--json", write("x.whl", make.wheel({"a.so": sample("cuda.o"), "b.so": b""}))
    )
    assert (done.returncode, json.loads(done.stdout)["results"]) == (2, [])


LOSSES = "gpus_lost", "turned_jit", "drivers_raised", "kernels_lost"


@pytest.mark.parametrize(
    ("old", "new", "losses"),
    [
        ({"a": "90"}, {"a": "90 100", "b": "90 100"}, {}),
        ({"a": "75 90"}, {"a": "90"}, {"gpus_lost": ["sm_75"]}),
        ({"a": "75 90", "b": "75 90"}, {"a": "75 90", "b": "90"}, {"gpus_lost": ["sm_75"]}),
        (
            {"a": "75 90", "b": "75 90", "c": "90"},
            {"a": "75 90", "b": "90", "c": "90"},
            {"gpus_lost": ["sm_75"]},
        ),
        ({"a": "90 p90"}, {"a": "p90"}, {"turned_jit": ["sm_90"]}),
        ({"a": "90 p90", "b": "p90"}, {"a": "p90", "b": "p90"}, {"turned_jit": ["sm_90"]}),
        ({"a": "90", "b": "90"}, {"a": "90"}, {"kernels_lost": ["b"]}),
    ],
)
def test_diff_fails_on_a_loss(write, old, new, losses):
    done = run("diff", "--json", write("old.so", library(**old)), write("new.so", library(**new)))
    answer = json.loads(done.stdout)
    found = {
        key: [i if key == "kernels_lost" else i["arch"] for i in answer[key]] for key in LOSSES
    }
    assert {key: items for key, items in found.items() if items} == losses
    assert (done.returncode, answer["passed"]) == (int(bool(losses)), not losses)


def test_diff_does_not_pass_what_it_has_not_compared(write):
    wheel = write("x.whl", make.wheel({"k.so": library(k="80")}))
    cpu_only = SAMPLES / "no_device_code.so"
    for arguments in (
        (cpu_only, cpu_only),
        (wheel, wheel, "--include", "k.so", "--include", "misspelt.so"),
    ):
        done = run("diff", *arguments)
        assert done.returncode == 2 and "nothing to compare" in done.stderr
    assert "is empty" in run("diff", wheel, wheel, "--alternatives", "").stderr
    assert run("diff", cpu_only, wheel).returncode == 0


def test_diff_names_a_raised_driver(write):
    old, new = (write(v, cuda_library(fatbin("k", "p120a", v))) for v in ("8.7", "9.0"))
    done = run("diff", old, new)
    assert "sm_120: CUDA 12.8 (driver 570) -> CUDA 13.0 (driver 580)" in done.stdout
    assert done.stdout.endswith("FAIL: 1 GPU with a newer oldest driver\n")
    assert run("diff", new, old).stdout.endswith("PASS: nothing was lost\n")


def test_diff_follows_members_across_versions_and_counts_their_bytes(write):
    old = {"k.so.1.0": library(a="80"), "before.so": library(b="80")}
    new = {"k.so.2.0": library(a="80 90"), "after.so": library(b="80")}
    done = run(
        "diff", "--json", write("p-1.whl", make.wheel(old)), write("p-2.whl", make.wheel(new))
    )
    a80, a90, b80 = (
        image.stored_size for b in pyoffload.inspect(make.wheel(new)) for image in b.images
    )
    answer = json.loads(done.stdout)
    assert answer["passed"]
    assert [
        tuple(size.values()) for size in answer["bytes_by_member"] + answer["bytes_by_arch"]
    ] == [
        ("after.so", 0, b80),
        ("before.so", b80, 0),
        ("k.so", a80, a80 + a90),
        ("sm_80 cubin", a80 + b80, a80 + b80),
        ("sm_90 cubin", 0, a90),
    ]


def test_inspect_totals_a_package_and_ranks_its_kernels():
    wheel = SAMPLES / "demo-1.0-py3-none-linux_x86_64.whl"
    images = [image for binary in pyoffload.inspect(wheel) for image in binary.images]
    (totals,) = json.loads(run("inspect", "--json", wheel).stdout)["totals"]
    assert (totals["images"], totals["size"]) == (len(images), sum(i.size for i in images))
    machine = [k for k in totals["largest_kernels"] if k["kind"] == "machine code"]
    assert [k["size"] for k in machine] == sorted((k["size"] for k in machine), reverse=True)
    (text,) = (bytes(image.data) for image in images if image.kind == "ptx")
    body = text[text.index(b".entry add_one") :].partition(b"\n}")[0]
    portable = {k["name"]: k["size"] for k in totals["largest_kernels"] if k not in machine}
    assert portable["add_one"] == len(body) + 2
    assert "scale<float>(float*, float)" in run("inspect", "--largest", wheel).stdout


@pytest.mark.parametrize("command", ["check -d T4,A100,H100,B200", "inspect", "supports", "diff"])
def test_a_large_package_takes_two_screens_unless_more_is_asked_for(write, command):
    archs = ["75", "80", "90", "100", "80 90", "75 120"]
    members = {
        f"lib{n}.so": library(**{f"k{n % 12}": archs[n % 6], "k": "p80"}) for n in range(200)
    }
    wheel = write("package.whl", make.wheel({**members, "ok.so": library(k="p75")}))
    files = [wheel, write("new.whl", make.wheel({"ok.so": library(k="90")}))][
        : 1 + (command == "diff")
    ]
    short, long = (run(*command.split(), *files, *more).stdout for more in ([], ["--verbose"]))
    assert len(short.splitlines()) <= 80 < len(long.splitlines())
    assert short.count("package.whl") == (command != "diff")


def test_a_package_without_one_vendor_still_shows_what_it_serves(write):
    wheel = write("x.whl", make.wheel({f"lib{n}.so": library(k="80") for n in range(20)}))
    lines = run("check", wheel, "-d", "A100,MI300X").stdout.splitlines()
    assert lines[0].split() == [str(wheel), "A100", "MI300X"]
    assert all(line.split()[1:] == ["all", "none"] for line in lines[1:17])
    assert lines[17].strip() == "and 4 more, 4 of them failing"
    assert lines[-1] == "FAIL: 1 failure in 20 binaries"


def test_failures_come_first_and_alike_ones_are_grouped(write):
    members = {"a.so": library(k="80 90"), "b.so": library(k="80"), "c.so": library(j="80")}
    lines = run("check", write("x.whl", make.wheel(members)), "-d", "H100").stdout.splitlines()
    assert [line.split() for line in lines[1:4]] == [
        ["b.so", "none"],
        ["c.so", "none"],
        ["a.so", "all"],
    ]
    assert lines[5] == "b.so, c.so on H100: none"
    assert lines[-1] == "FAIL: 2 failures in 3 binaries"


@pytest.mark.parametrize(
    "command", ["check -d T4,H100", "inspect", "inspect --kernels", "supports", "diff"]
)
def test_names_from_a_binary_stay_text_in_markdown(write, command):
    name = "a|b\\|`c``` <img src=x> [l](http://x.example) **b** @me #1 :tada:\n# h"
    code = sample("cuda_two_units.so").replace(b"negate", b"```<b>")
    wheel = write("[x](y) *z*.whl", make.wheel({name: code, "ok.so": sample("cuda_plain.fatbin")}))
    files = [wheel, SAMPLES / "cuda_sm80.cubin"][: 1 + (command == "diff")]
    done = run(*command.split(), "--markdown", *files)
    blocks = MarkdownIt("commonmark").enable("table").parse(done.stdout)
    spans = [span for block in blocks for span in block.children or ()]
    assert "table_open" in {block.type for block in blocks}
    assert not {"html_block", "heading_open"} & {block.type for block in blocks}
    assert {span.type for span in spans} <= {"text", "code_inline", "strong_open", "strong_close"}
    assert not set("".join(span.content for span in spans if span.type == "text")) & set("<[*@#`|/")
    quoted = "".join(t.content for t in (*blocks, *spans) if t.type in ("fence", "code_inline"))
    assert ("[x](y) *z*.whl" if command == "supports" else "<img src=x> [l](http") in quoted
