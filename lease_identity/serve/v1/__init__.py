"""The members API: its definition, and the code that `make proto` generates from it."""

from lease_identity.runtime.installs import MissingPackage, to_get_extra

try:
    import google.protobuf  # noqa: F401
except ModuleNotFoundError as error:
    problem = f"{__name__} needs the 'grpc' extra; {to_get_extra('grpc')}"
    raise MissingPackage(problem, name=error.name) from None
