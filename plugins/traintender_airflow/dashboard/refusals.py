"""The answer to a request that is refused. People get the login or a page that says why, and programs get JSON."""

from urllib.parse import urlencode

from fastapi import Request, Response
from fastapi.exception_handlers import http_exception_handler
from fastapi.responses import HTMLResponse, RedirectResponse
from starlette.exceptions import HTTPException

from traintender_airflow.addresses import NAME, airflow_root, framed, page
from traintender_airflow.dashboard.rendering import SIGN_IN_SCRIPT_HASH, render_refusal

_HEADERS = {
    "Content-Security-Policy": f"default-src 'none'; script-src '{SIGN_IN_SCRIPT_HASH}'; frame-ancestors 'self'",
    "Cache-Control": "no-store",
}


async def answer_refusal(request: Request, refusal: HTTPException) -> Response:
    """Answer in the way that suits who asks. A browser names HTML in `Accept` only when it opens a page."""
    if request.method != "GET" or "text/html" not in request.headers.get("Accept", ""):
        return await http_exception_handler(request, refusal)
    # Airflow answers 403 to the cookie of a session that has ended.
    if refusal.status_code != 401 and refusal.detail != "Invalid JWT token":
        return HTMLResponse(render_refusal(refusal.detail), refusal.status_code, _HEADERS)
    name, query = request.url.path.rpartition(f"/{NAME}/")[2], request.url.query
    wanted = framed(page(name)) + (f"?{query}" if query else "")
    login = f"{airflow_root()}/api/v2/auth/login?{urlencode({'next': wanted})}"
    if _may_be_in_frame(request):  # a login there would end with one Airflow inside another
        return HTMLResponse(render_refusal("You are signed out.", login=login, wanted=wanted), 401, _HEADERS)
    return RedirectResponse(login, 303, _HEADERS)


def _may_be_in_frame(request: Request) -> bool:
    """Browsers say so only over HTTPS and to localhost. Elsewhere, a frame's request at least has a referrer."""
    if destination := request.headers.get("Sec-Fetch-Dest"):
        return destination != "document"
    return "Referer" in request.headers
