"""The error for an invalid setting, and a way to keep secrets out of errors."""

from collections.abc import Iterator
from contextlib import ContextDecorator, contextmanager


class SettingError(ValueError):
    """An invalid setting. `setting` is its keyword (`renew_interval`); `problem` is the message."""

    def __init__(self, setting: str, problem: str) -> None:
        super().__init__(setting, problem)
        self.setting = setting
        self.problem = problem

    def __str__(self) -> str:
        return f"{self.setting}: {self.problem}"


@contextmanager
def importing_grpc(setting: str, feature: str = "this") -> Iterator[None]:
    try:
        yield
    except ModuleNotFoundError:
        advice = "run pip install '.[grpc]' in a clone of the repository"
        raise SettingError(setting, f"{feature} needs the 'grpc' extra; {advice}") from None


class hiding_causes(ContextDecorator):
    """Remove the causes of an error, because they may contain a credential.

    `raise ... from None` is not enough: it keeps them in `__context__`, where a logger sees them.
    """

    def __enter__(self) -> None:
        pass

    def __exit__(self, _kind: object, error: BaseException | None, _traceback: object) -> None:
        if isinstance(error, Exception):
            error.__cause__ = error.__context__ = None
