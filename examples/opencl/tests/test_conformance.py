from pyoffload.testing import conformance

test_conformance = conformance.pytest_test("opencl")
