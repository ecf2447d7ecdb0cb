from contextlib import contextmanager


@contextmanager
def assert_raises(error_type, text=""):
    try:
        yield
    except error_type as error:
        assert text in str(error), error
    else:
        raise AssertionError(f"{error_type} was not raised")
