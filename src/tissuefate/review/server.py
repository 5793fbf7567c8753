"""The review screen's addresses, and the server that answers them."""

import getpass
import secrets
import socket
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial
from importlib.resources import files
from pathlib import Path
from typing import Annotated, Any, Literal

import uvicorn
from pydantic import BaseModel, Field, ValidationError
from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import HTMLResponse, JSONResponse, PlainTextResponse, Response
from starlette.routing import Route
from starlette.types import ASGIApp

from ..base.errors import InputError
from ..base.spelling import spelt_by
from ..report.pages import render
from ..study.layout import read_roster
from ..study.preparation.wording import as_column
from .desk import STATES, Desk
from .guard import Guard
from .repairs import TOOLS, Repairs

_LOOPBACK = "127.0.0.1"
_SCRIPTS = ("server.js", "drawing.js", "screen.js", "repairs.js")
_Small = Annotated[float, Field(ge=-90, le=90)]


class Asked(BaseModel):
    """Whatever a request may carry, in its query or its body. ``page`` tells one open tool's drafts from another's."""

    id: str = ""
    result: str = ""
    what: Literal["accept", "reject", "reopen"] | None = None
    who: str = Field("", max_length=100)
    why: str = ""
    repair: Literal["aif", "vof", "brain", "ignore", "followup_transform", "infarct"] = "aif"
    page: str = Field("0", pattern=r"^[0-9a-f]{1,16}$")
    version: str = ""
    name: str = ""
    slice: int = Field(0, ge=0)
    voxel: int | None = None
    candidate: int | None = Field(None, ge=0)
    seeds: list[int] = Field([], max_length=500)
    extent: float = Field(1, ge=0.4, le=2.5)
    nudge: tuple[_Small, _Small, _Small, _Small, _Small, _Small] | None = None
    mask: str | None = None


def make_app(desk: Desk, token: str) -> ASGIApp:
    """No address names a file: patients are looked up in the roster, and versions among their own drafts."""

    def page(_: Asked) -> Response:
        groups = sorted({entry.group for entry in read_roster(desk.study).patients if entry.group})
        return HTMLResponse(render("review/page.html", who=desk.reviewer, states=STATES, groups=groups, tools=TOOLS))

    def script(_: Asked) -> Response:
        shared = [files("tissuefate.report") / "templates" / name for name in ("viewer.js", "table.js")]
        own = [files(__package__) / "scripts" / name for name in _SCRIPTS]
        return Response(
            "\n".join(path.read_text(encoding="utf-8") for path in shared + own), 200, None, "text/javascript"
        )

    def tool(a: Asked) -> Repairs:
        return Repairs(desk, desk.open(a.id), a.repair, a.page)

    def nifti(content: bytes) -> Response:
        return Response(content, headers={"Content-Disposition": "attachment"}, media_type="application/octet-stream")

    reading: dict[str, Callable[[Asked], Any]] = {
        "": page,
        "review.js": script,
        "table": lambda a: desk.table(),
        "patient": lambda a: desk.patient(a.id),
        "images": lambda a: desk.images(a.id, a.result),
        "frames": lambda a: desk.open(a.id).frames(a.slice),
        "curve": lambda a: desk.open(a.id).curve(a.voxel or 0),
        "candidates": lambda a: tool(a).candidates(),
        "drawing": lambda a: tool(a).drawing(a.version),
        "image.nii.gz": lambda a: nifti(tool(a).image_file()),
        "mask.nii.gz": lambda a: nifti(tool(a).mask_file()),
    }
    writing: dict[str, Callable[[Asked], Any]] = {
        "decide": lambda a: desk.decide(a.id, a.what, a.result, a.who, a.why),
        "prepare": lambda a: desk.prepare(a.id),
        "try": lambda a: tool(a).attempt(voxel=a.voxel, candidate=a.candidate, mask=a.mask, nudge=a.nudge),
        "draft": lambda a: tool(a).save_drawing(a.mask or ""),
        "grow": lambda a: tool(a).grow(a.seeds, a.extent),
        "keep": lambda a: tool(a).keep(a.who, a.why),
        "withdraw": lambda a: desk.withdraw(a.id, a.repair, a.who, a.why),
    }

    def endpoint(answer: Callable[[Asked], Any]) -> Callable[[Request], Awaitable[Response]]:
        async def respond(request: Request) -> Response:
            is_post = request.method == "POST"
            asked = Asked.model_validate_json(await request.body()) if is_post else _query(request)
            return await _answered(partial(answer, asked))

        return respond

    async def upload(request: Request) -> Response:
        asked, content = _query(request), await request.body()
        return await _answered(lambda: tool(asked).uploaded(asked.name, content))

    routes = [
        Route(f"/{token}/{path}", endpoint(answer), methods=[method])
        for method, answers in (("GET", reading), ("POST", writing))
        for path, answer in answers.items()
    ]
    refusals: dict[Any, Any] = {
        InputError: lambda _, error: PlainTextResponse(str(error), 409),
        ValidationError: lambda _, error: PlainTextResponse(_first_problem(error), 400),
        OSError: lambda _, error: PlainTextResponse(f"A file couldn't be used: {error.strerror}. Try again.", 409),
    }
    routes.append(Route(f"/{token}/upload", upload, methods=["POST"]))
    return Guard(Starlette(routes=routes, exception_handlers=refusals), token)


def serve(study: Path, port: int, cohort: Path | None, reviewer: str | None, announce: Callable[[str], None]) -> None:
    """Answer on the loopback address until interrupted. ``announce`` is given the link once it works."""
    desk, token = Desk(study.absolute(), cohort, reviewer or getpass.getuser()), secrets.token_urlsafe(24)
    try:
        listener = socket.create_server((_LOOPBACK, port))
    except OSError as error:
        raise InputError(f"--port: {port} can't be used ({error.strerror}). Give another, or none.") from error
    config = uvicorn.Config(make_app(desk, token), log_level="warning", lifespan="off", ws="none", proxy_headers=False)
    announce(f"http://{_LOOPBACK}:{listener.getsockname()[1]}/{token}/")
    with listener, suppress(KeyboardInterrupt):
        uvicorn.Server(config).run([listener])
    desk.update_index()


def _query(request: Request) -> Asked:
    return Asked.model_validate(dict(request.query_params))


async def _answered(work: Callable[[], Any]) -> Response:
    with spelt_by(as_column):
        answer = await run_in_threadpool(work)
    return answer if isinstance(answer, Response) else JSONResponse(answer or {})


def _first_problem(error: ValidationError) -> str:
    problem = error.errors()[0]
    return f"{' '.join(map(str, problem['loc'][:1])) or 'The request'}: {problem['msg']}."
