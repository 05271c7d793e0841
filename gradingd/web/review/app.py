"""The review page's routes, behind a token."""

import secrets

from starlette.applications import Starlette
from starlette.middleware import Middleware
from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response
from starlette.routing import Route
from starlette.types import ASGIApp, Receive, Scope, Send

from gradingd.learning.intervals import share
from gradingd.reports.pages import rank_colour
from gradingd.web.review.order import given_grade
from gradingd.web.review.session import Session
from gradingd.web.serving import make_app, page


def review_app(session: Session, token: str) -> Starlette:
    """Return the app. Its handlers never wait on each other, so the session needs no lock."""
    grades = session.answers.grades
    colours = [rank_colour(rank, len(grades)) for rank in range(len(grades))]
    always = {"session": session, "colours": colours, "share": share, "given": given_grade}

    def draw(template: str, trouble: str = "", status: int = 200) -> Response:
        response = page(template, shown=session.shown(), trouble=trouble, **always)
        response.status_code = status
        return response

    async def whole(_: Request) -> Response:
        return draw("review.html")

    async def answer(request: Request) -> Response:
        shown, grade = session.shown(), request.query_params.get("grade")
        if grade not in grades and (grade is not None or session.audit):
            return draw("review_fruit.html", f"Choose one of {', '.join(grades)}.", 400)
        if not shown or request.query_params.get("place") != str(shown.place):
            return draw("review_fruit.html", "Not saved: another window had moved on.", 409)
        try:
            session.answer(shown, grade)
        except OSError as error:
            return draw("review_fruit.html", f"Not saved: {error.strerror or error}.", 507)
        return draw("review_fruit.html")

    async def undo(_: Request) -> Response:
        try:
            session.undo()
        except OSError as error:
            return draw("review_fruit.html", f"Not undone: {error.strerror}.", 507)
        return draw("review_fruit.html")

    routes = [
        Route("/", whole),
        Route("/answer", answer, methods=["POST"]),
        Route("/undo", undo, methods=["POST"]),
    ]
    return make_app(routes, middleware=[Middleware(_TokenCheck, token=token)])


class _TokenCheck:
    """Other users of this host can reach loopback, and so can any page in the same browser."""

    def __init__(self, app: ASGIApp, token: str) -> None:
        self._app, self._token = app, token.encode()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request = Request(scope)
        own = f"http://{request.headers.get('host')}"
        token = request.query_params.get("token", "").encode()
        known = scope["path"].startswith("/static/") or secrets.compare_digest(token, self._token)
        allowed = known and request.headers.get("origin", own) == own
        refusal = PlainTextResponse("Open the whole address that gradingd review printed.", 403)
        await (self._app if allowed else refusal)(scope, receive, send)
