"""The service `lease_identity.v1.Keys`. Its contract is in `v1/members.proto`."""

import contextlib
from collections.abc import AsyncIterator, Callable

from grpc import StatusCode

from lease_identity.ownership.lender import Promise, TooManyClaims
from lease_identity.runtime.settings import SettingError
from lease_identity.serve.group_choice import ChoiceError, NoSuchGroup, NotKnown
from lease_identity.serve.grpc_server import Context
from lease_identity.serve.keys import KeyCalls, Ownership
from lease_identity.serve.v1 import members_pb2 as pb

_STATUS_CODES: dict[type[Exception], StatusCode] = {
    NoSuchGroup: StatusCode.NOT_FOUND,
    NotKnown: StatusCode.UNAVAILABLE,
    TooManyClaims: StatusCode.RESOURCE_EXHAUSTED,
}


class Keys:
    def __init__(
        self, calls: KeyCalls, owner_message: Callable[[Ownership], pb.Member | None]
    ) -> None:
        self._calls = calls
        self._owner_message = owner_message

    async def GetOwner(self, request: pb.GetOwnerRequest, context: Context) -> pb.GetOwnerResponse:
        async with _refusing(context):
            found = self._calls.owner(request.key, request.namespace, request.group)
        return pb.GetOwnerResponse(owner=self._owner_message(found), mine=found.is_mine)

    async def ClaimKey(self, request: pb.ClaimKeyRequest, context: Context) -> pb.ClaimKeyResponse:
        seconds = request.for_seconds if request.HasField("for_seconds") else None
        async with _refusing(context):
            result = self._calls.claim(request.key, "for_seconds", seconds)
        if not isinstance(result, Promise):
            return pb.ClaimKeyResponse(owner=self._owner_message(result))
        claim = pb.Claim(token=result.token, valid_for_seconds=result.seconds, wanted=result.wanted)
        return pb.ClaimKeyResponse(claim=claim)

    async def ReleaseKey(
        self, request: pb.ReleaseKeyRequest, context: Context
    ) -> pb.ReleaseKeyResponse:
        async with _refusing(context):
            self._calls.release(request.key)
        return pb.ReleaseKeyResponse()


@contextlib.asynccontextmanager
async def _refusing(context: Context) -> AsyncIterator[None]:
    try:
        yield
    except (ChoiceError, SettingError, TooManyClaims) as error:
        await context.abort(_STATUS_CODES.get(type(error), StatusCode.INVALID_ARGUMENT), str(error))
