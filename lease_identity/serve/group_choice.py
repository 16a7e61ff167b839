"""Which groups a request to the members API asks for, over HTTP or gRPC."""

from lease_identity.runtime.clock import monotonic
from lease_identity.runtime.text import quoted, some_of
from lease_identity.view.reflector import Reflector
from lease_identity.view.rules.groups import too_many_groups
from lease_identity.view.rules.scope import GroupKey
from lease_identity.view.rules.snapshot import Current, NotCurrent, explain_not_current
from lease_identity.view.rules.view import View


class ChoiceError(Exception):
    pass


class NotWatched(ChoiceError):
    """The settings of this instance rule it out."""


class NoSuchGroup(ChoiceError):
    """It may appear later."""


class Ambiguous(ChoiceError):
    pass


class NotKnown(ChoiceError):
    """We cannot say it at the moment."""


def matching_groups(reflector: Reflector, namespace: str | None, group: str | None) -> list[View]:
    """Sorted. None or "" matches any."""
    scope, views = reflector.scope, reflector.views
    if namespace and scope.read_namespace not in (None, namespace):
        raise NotWatched(
            f"namespace {quoted(namespace)} is not watched here; ask for {scope.namespace}"
        )
    names = [scope.only_name] if scope.only_name else None if scope.all_groups else scope.groups
    if group and names and group not in names:
        raise NotWatched(f"group {quoted(group)} is not watched here; ask for {' or '.join(names)}")
    namespace = namespace or scope.read_namespace
    if group and namespace and (view := views.get(GroupKey(namespace, group))):
        return [view]
    if scope.all_groups and (outage := views.outage(monotonic())):
        raise NotKnown(explain_not_current(outage))
    if left_out := views.left_out & {namespace} if namespace else views.left_out:
        raise NotKnown(too_many_groups(left_out))
    near = views.views_in(namespace) if namespace else views
    return sorted((v for v in near if not group or v.key.name == group), key=lambda v: v.key)


def one_group(reflector: Reflector, namespace: str | None, group: str | None) -> View:
    scope = reflector.scope
    if not group and scope.groups and (not namespace or not scope.all_namespaces):
        namespace, group = namespace or scope.namespace, scope.main_group.name
    views = matching_groups(reflector, namespace, group)
    if len(views) == 1 and group:
        return views[0]
    labels = sorted(scope.label_of(view.key) for view in views or reflector.views)
    choices = f"choose from {some_of(labels)}" if labels else "there are no groups"
    if group and not views:
        raise NoSuchGroup(f"there is no group {quoted(group)} here; {choices}")
    raise Ambiguous(f"name the {'namespace' if group else 'group'} too; {choices}")


def current(reflector: Reflector, view: View) -> Current:
    if isinstance(snapshot := view.snapshot(monotonic()), NotCurrent):
        raise NotKnown(explain_not_current(snapshot, reflector.scope.label_of(view.key)))
    return snapshot
