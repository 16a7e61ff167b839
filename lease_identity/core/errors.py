"""The error for a wrong flag, variable or keyword."""


class SettingError(ValueError):
    """A setting is wrong. `setting` is its keyword (`renew_interval`); `problem` has the mend."""

    def __init__(self, setting: str, problem: str) -> None:
        super().__init__(setting, problem)
        self.setting = setting
        self.problem = problem

    def __str__(self) -> str:
        return f"{self.setting}: {self.problem}"
