"""The error for a wrong flag, variable or keyword, and a way to keep secrets out of errors."""

from contextlib import ContextDecorator


class SettingError(ValueError):
    """A setting is wrong. `setting` is its keyword (`renew_interval`); `problem` says what to do."""

    def __init__(self, setting: str, problem: str) -> None:
        super().__init__(setting, problem)
        self.setting = setting
        self.problem = problem

    def __str__(self) -> str:
        return f"{self.setting}: {self.problem}"


class hiding_causes(ContextDecorator):
    """Cut an error off from the errors behind it, which may quote a credential.

    `raise ... from None` is not enough: it keeps them in `__context__`, for any logger to find.
    """

    def __enter__(self) -> None:
        pass

    def __exit__(self, _kind: object, error: BaseException | None, _traceback: object) -> None:
        if isinstance(error, Exception):
            error.__cause__ = error.__context__ = None
