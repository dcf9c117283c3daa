from tests.core.runtime.conftest import bare, device, driver, library, native, runtime  # noqa: F401
