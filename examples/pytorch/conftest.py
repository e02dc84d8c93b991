import os

import pytest
import torch


@pytest.fixture(scope="session", autouse=True)
def extension():
    """Builds the extension if needed. Without a GPU the tests are skipped, or fail on request."""
    if not torch.cuda.is_available():
        if os.environ.get("ROWFUSE_REQUIRE_GPU") == "1":
            pytest.fail("ROWFUSE_REQUIRE_GPU=1, but there is no GPU")
        pytest.skip("no GPU")
    import rowfuse_torch  # noqa: F401 (registers the ops)


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)
