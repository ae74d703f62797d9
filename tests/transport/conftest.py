import cloudpickle
import pytest


@pytest.fixture(autouse=True)
def _send_by_value(request):
    # The PEs cannot import test modules.
    cloudpickle.register_pickle_by_value(request.module)
