from contextlib import ExitStack
from functools import cache
from itertools import count

import pytest

from tests.stores.servers import NotInstalled, start_server
from tests.support import missing


@pytest.fixture(scope="session")
def server_of():
    """Each kind of server starts on first use. A test leaves it running, and set as it was."""
    with ExitStack() as stack:

        @cache
        def start(kind):
            try:
                return stack.enter_context(start_server(kind))
            except NotInstalled as error:
                missing(str(error))

        yield start


@pytest.fixture(params=["postgres", "redis"])
def server(request, server_of):
    return server_of(request.param)


@pytest.fixture
def new_address(server_of, tmp_path):
    numbers = count()
    return lambda kind: str(tmp_path / f"{next(numbers)}.db") if kind == "sqlite" else server_of(kind).url()


@pytest.fixture(params=["sqlite", "postgres", "redis"])
def address(request, new_address):
    return new_address(request.param)
