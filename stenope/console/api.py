"""The page's requests. Each is one call to the console session."""

from pathlib import Path
from typing import Annotated, Any, Literal

from fastapi import APIRouter, FastAPI, HTTPException, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import FileResponse, JSONResponse, Response
from pydantic import BaseModel, ConfigDict, Field

from stenope.console.guard import report_headers
from stenope.console.jobs import Job, Lane, explain
from stenope.console.preview import next_preview
from stenope.console.results import contents
from stenope.console.session import ConsoleSession
from stenope.formats.files import plain
from stenope.model.board import Board
from stenope.model.errors import StenopeError
from stenope.workflows.capture import MAX_FRAMES

PAGE = Path(__file__).with_name("page")

# Windows takes a file's type from its registry, where scripts are often plain text.
_PAGE_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript"}

Purpose = Literal["scene", "dark", "still", "flat", "board"]
Text = Annotated[str, Field(max_length=200)]


class Form(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False, str_strip_whitespace=True)


class Settings(Form):
    exposure_us: float | None = None
    gain_db: float | None = None


class Subject(Form):
    purpose: Purpose


class NewTake(Subject):
    frames: int = Field(ge=1, le=MAX_FRAMES)
    name: Text | None = None
    board: Text | None = None
    interval_s: float = Field(default=0, ge=0, le=600)


class Move(Form):
    mm: float
    relative: bool = False


class Answer(Form):
    text: Text | None = None


class Poses(Form):
    board: Text | None = None


class Run(Form):
    take: Text


class Shot(Run):
    view: Text = ""
    crop_px: tuple[int, int, int, int] = (0, 0, 128, 128)


def build_app(console: ConsoleSession) -> FastAPI:
    """Return the page and its API. It checks nobody: serve it only behind a ``Guard``."""
    app = FastAPI(openapi_url=None)
    for fault in (StenopeError, OSError):
        app.add_exception_handler(fault, _refusal)
    app.add_exception_handler(RequestValidationError, _refusal)
    for router in (_watching(console), _rig(console), _computing(console)):
        app.include_router(router, prefix="/api")

    @app.get("/session/{name:path}")
    def session_file(name: str) -> Response:
        return FileResponse(_file_inside(console.folder, name), headers=report_headers())

    @app.get("/{name:path}")
    def page_file(name: str) -> Response:
        path = _file_inside(PAGE, name or "index.html")
        return FileResponse(path, media_type=_PAGE_TYPES.get(path.suffix))

    return app


def _watching(console: ConsoleSession) -> APIRouter:
    router = APIRouter()

    @router.get("/state")
    def state() -> Response:
        return _json(console.summary())

    @router.get("/preview")
    def preview(
        after: str = "", view: str | None = None, board: str | None = None, focus: str | None = None
    ) -> Response:
        return _json(
            next_preview(console, after, view, Board.parse(board) if board else None, focus)
        )

    @router.get("/session")
    def session() -> Response:
        return _json(contents(console.folder))

    @router.get("/overview")
    def overview(take: str, view: str | None = None) -> Response:
        return _json(console.shots.overview(take, view))

    @router.get("/result/{kind}")
    def result(kind: str) -> Response:
        return _json(next((job.result for job in console.jobs.all() if job.kind == kind), {}))

    @router.post("/stop/{lane}")
    def stop(lane: Lane) -> None:
        console.stop(lane)

    return router


def _rig(console: ConsoleSession) -> APIRouter:
    router = APIRouter()

    @router.post("/connect")
    def connect() -> Response:
        return _begun(console.connect())

    @router.post("/check")
    def check() -> Response:
        return _begun(console.check())

    @router.post("/settings")
    def settings(form: Settings) -> None:
        console.live.adjust(form.exposure_us, form.gain_db)

    @router.post("/subject")
    def subject(form: Subject) -> None:
        console.live.set_up(form.purpose)

    @router.post("/record")
    def record(form: NewTake) -> Response:
        return _begun(console.record(**form.model_dump()))

    @router.post("/rail/home")
    def home() -> Response:
        return _begun(console.home())

    @router.post("/rail/move")
    def move(form: Move) -> Response:
        return _begun(console.move(form.mm, form.relative))

    @router.post("/rail/answer")
    def answer(form: Answer) -> None:
        console.live.answer(form.text or "")

    return router


def _computing(console: ConsoleSession) -> APIRouter:
    router = APIRouter()

    @router.post("/noise")
    def noise() -> Response:
        return _begun(console.calibrate_noise())

    @router.post("/poses")
    def poses(form: Poses) -> Response:
        return _begun(console.calibrate_poses(form.board))

    @router.post("/truth")
    def truth() -> Response:
        return _begun(console.average_truth())

    @router.post("/shot")
    def shot(form: Shot) -> Response:
        return _begun(console.test_shot(form.take, form.view, form.crop_px))

    @router.post("/run")
    def run(form: Run) -> Response:
        return _begun(console.denoise(form.take))

    @router.post("/verify")
    def verify() -> Response:
        return _begun(console.verify())

    return router


def _json(document: Any) -> Response:
    return JSONResponse(plain(document))


def _begun(job: Job) -> Response:
    return JSONResponse(job.summary(), 202)


def _refusal(request: Request, error: Exception) -> Response:
    if isinstance(error, RequestValidationError):
        faults = (f"{fault['loc'][-1]}: {fault['msg']}." for fault in error.errors())
        return JSONResponse({"detail": " ".join(faults)}, 422)
    return JSONResponse({"detail": explain(error)}, 409)


def _file_inside(folder: Path, name: str) -> Path:
    """Return a file under ``folder``. No link leads out of it, and hidden files do not exist."""
    # Names are looked up, never joined: on Windows even resolving one could reach another machine.
    path = folder
    for part in name.split("/"):
        entries = path.iterdir() if path.is_dir() and not part.startswith(".") else ()
        if (found := next((entry for entry in entries if entry.name == part), None)) is None:
            raise HTTPException(404)
        path = found
    if not (path.is_file() and path.resolve().is_relative_to(folder.resolve())):
        raise HTTPException(404)
    return path
