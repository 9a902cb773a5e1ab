"""The guard of every route that changes something. `change_button` in templates/changes.html sends to such a route.

@app.post("/things", status_code=204)
def change_a_thing(context: ContextDependency, request: ChangeRequestDependency) -> None:
    with guarded(request, context, "trainings") as change:
        do_it(change.fleet, reason=change.required("reason"), by=change.user)
"""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Annotated

from airflow.api_fastapi.core_api.security import GetUserDep
from fastapi import Depends, HTTPException, Request

from traintender.core.errors import BadInputError, UsageError
from traintender.fleet import Fleet
from traintender_airflow.dashboard.page_context import PageContext
from traintender_airflow.declarations import DAGS

# No form can set a header, and a browser lets no other site's script set one. Unlike a comparison of Origin with
# Host, this holds behind any proxy.
OWN_PAGE_HEADER = "X-Traintender-Change"
_MOST_FIELDS = 20
_LONGEST_FIELD = 2000


@dataclass(frozen=True)
class ChangeRequest:
    """A form that a logged-in user sent from one of the dashboard's own pages. Their rights are not checked yet."""

    user: str
    fields: Mapping[str, str]


@dataclass(frozen=True)
class Change(ChangeRequest):
    """A request that its user's role allows, with the fleet that it is about."""

    fleet: Fleet

    def required(self, name: str) -> str:
        """The text of a field that must not be blank."""
        if not self.fields.get(name, "").strip():
            raise UsageError(f"The field `{name}` is required.")
        return self.fields[name]


async def _change_request(request: Request, user: GetUserDep) -> ChangeRequest:
    if OWN_PAGE_HEADER not in request.headers or request.headers.get("Sec-Fetch-Site", "same-origin") != "same-origin":
        raise HTTPException(403, "Changes are accepted only from the dashboard's own pages.")
    form = await request.form(max_files=0, max_fields=_MOST_FIELDS)
    fields = {name: str(value) for name, value in form.items()}
    if any(len(value) > _LONGEST_FIELD for value in fields.values()):
        raise HTTPException(400, f"A field may hold {_LONGEST_FIELD:,} characters at most.")
    return ChangeRequest(user.get_name(), fields)


ChangeRequestDependency = Annotated[ChangeRequest, Depends(_change_request)]


@contextmanager
def guarded(request: ChangeRequest, context: PageContext, dag: str, *further_dags: str) -> Iterator[Change]:
    """Refuse a user who may not trigger each of these DAGs, which are named by their keys in `DAGS`.

    An expected error in the block becomes the answer that the form shows.
    """
    for name in (dag, *further_dags):
        if name not in context.rights.trigger:
            raise HTTPException(403, f"Your role may not trigger the DAG {DAGS[name].dag_id}.")
    if context.fleet is None:
        raise HTTPException(503, "The fleet cannot be read; the first page says why.")
    try:
        yield Change(request.user, request.fields, context.fleet)
    except (UsageError, BadInputError) as error:
        raise HTTPException(400, _sendable(error)) from None
    except OSError as error:
        raise HTTPException(503, f"The change could not be stored: {_sendable(error)}") from None


def _sendable(error: Exception) -> str:
    return str(error).encode(errors="backslashreplace").decode()  # a file's name need not be UTF-8
