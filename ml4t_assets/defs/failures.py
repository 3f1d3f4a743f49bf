"""Our errors as Dagster's failures, which show a message in place of a traceback."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager

import dagster as dg

from ml4t_assets.errors import Ml4tError
from ml4t_resources.errors import ResourceError

EXPECTED = (Ml4tError, ResourceError)


def failure(errors: Iterable[Exception]) -> dg.Failure:
    lines = (str(each) if isinstance(each, EXPECTED) else f"{type(each).__name__}: {each}" for each in errors)
    return dg.Failure("\n".join(dict.fromkeys(lines)), allow_retries=False)


@contextmanager
def as_failures() -> Iterator[None]:
    try:
        yield
    except EXPECTED as error:
        raise failure([error]) from None
