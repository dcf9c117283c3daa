"""Lists of device specs. Each vendor's spellings are tested with its plugin."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fuzz.targets import SPEC_SEEDS, parse_anything, plugins
from pyoffload._binaries.targets import parse_specs
from pyoffload.errors import DeviceSpecError


@pytest.mark.parametrize(
    ("specs", "archs"),
    [
        ("sm_86, gfx90a:xnack-;pvc,", "sm_86 gfx90a:xnack- pvc"),
        (["sm_86", "x86_64,sm_86"], "sm_86 x86_64 sm_86"),
        ("7.5 8.0;8.6+PTX  9.0a", "sm_75 sm_80 sm_86 sm_90"),
        ("sm_86:cuda=12.2 gfx906", "sm_86 gfx906"),
        ("RTX 4090,MI300X,Arc A770", "sm_89 gfx942 dg2"),
        ("Turing Ampere", "sm_75 sm_80 sm_86"),
    ],
)
def test_lists(specs, archs):
    assert [target.info.arch for target in parse_specs(specs, plugins())] == archs.split()


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ("gfx90aa", "did you mean gfx90a"),
        ("RTX 4099", "did you mean .*RTX 4090"),
        ("MI3000X", "did you mean MI300X"),
        ("sm_68", "did you mean sm_86"),
        ("7.5 8.66", "unknown device '8.66'"),
        ("toaster", "name one such as .*sm_86"),
        ([86], "is text"),
    ],
)
def test_an_unknown_spec_gets_suggestions(spec, message):
    with pytest.raises(DeviceSpecError, match=message):
        parse_specs(spec, plugins())


@settings(derandomize=True, database=None, deadline=None, max_examples=400)
@given(st.sampled_from(SPEC_SEEDS), st.integers(0, 24), st.integers(0, 24), st.text(max_size=6))
def test_any_text_gives_devices_or_a_spec_error(seed, start, end, noise):
    parse_anything(seed[:start] + noise + seed[end:])
