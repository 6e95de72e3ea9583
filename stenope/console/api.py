"""The page's requests. Each is one call to the console session."""

from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Depends, FastAPI, HTTPException, Query, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import FileResponse, JSONResponse, Response
from pydantic import BaseModel, ConfigDict, Field

from stenope.console.guard import report_headers
from stenope.console.jobs import Job, Lane
from stenope.console.overview import overview, revision
from stenope.console.preview import next_preview
from stenope.console.session import ConsoleSession
from stenope.console.viewing import Viewable, viewable_result
from stenope.console.wording import explain, for_page
from stenope.formats.files import plain
from stenope.formats.results import RECORD_NAME
from stenope.model.board import Board
from stenope.model.errors import StenopeError
from stenope.report import viewer
from stenope.workflows.capture import MAX_FRAMES
from stenope.workflows.status.results import RESULTS_FOLDER

PAGE = Path(__file__).with_name("page")

# Windows takes a file's type from its registry, where scripts are often plain text.
_PAGE_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript"}
_FIELDS = {
    "exposure_us": "Exposure",
    "gain_db": "Gain",
    "interval_s": "Seconds apart",
    "mm": "Position",
}

Purpose = Literal["scene", "dark", "still", "flat", "board"]
Text = Annotated[str, Field(max_length=200)]
Box = Annotated[list[int] | None, Query(min_length=4, max_length=4)]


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


class AnswerForm(Form):
    number: int
    text: Text = ""


class Poses(Form):
    board: Text | None = None


class Aside(Form):
    take: Text
    undo: bool = False


class ExportForm(Form):
    result: Text
    kind: Literal["png8", "png16", "video", "colmap", "nerfstudio", "ply"]


class Run(Form):
    take: Text
    method: Text | None = None
    ignored: list[Literal["noise", "cameras"]] = []


class ShotForm(Run):
    view: Text = ""
    crop_px: tuple[int, int, int, int] = (0, 0, 128, 128)


def build_app(console: ConsoleSession) -> FastAPI:
    """Return the page and its API. It checks nobody: serve it only behind a ``Guard``."""
    app = FastAPI(openapi_url=None)
    for fault in (StenopeError, OSError):
        app.add_exception_handler(fault, _refusal)
    app.add_exception_handler(RequestValidationError, _refusal)
    for router in (_watching(console), _rig(console), _computing(console), _viewing(console)):
        app.include_router(router, prefix="/api")

    @app.get("/session/{name:path}")
    def session_file(name: str) -> Response:
        return FileResponse(_file_inside(console.folder, name), headers=report_headers())

    @app.get("/{name:path}")
    def page_file(name: str) -> Response:
        shared = {path.name: path for path in (viewer.SCRIPT, viewer.STYLE)}
        path = shared.get(name) or _file_inside(PAGE, name or "index.html")
        return FileResponse(path, media_type=_PAGE_TYPES.get(path.suffix))

    return app


def _watching(console: ConsoleSession) -> APIRouter:
    router = APIRouter()

    @router.get("/state")
    def state() -> Response:
        return _json(console.summary() | {"revision": revision(console)})

    @router.get("/preview")
    def preview(
        after: str = "", view: str | None = None, board: str | None = None, focus: str | None = None
    ) -> Response:
        return _json(
            next_preview(console, after, view, Board.parse(board) if board else None, focus)
        )

    @router.get("/session")
    def session() -> Response:
        return _json(overview(console))

    @router.get("/overview")
    def recorded_view(take: str, view: str | None = None) -> Response:
        return _json(console.processing.shots.overview(take, view))

    @router.post("/stop/{lane}")
    def stop(lane: Lane) -> None:
        console.stop(lane)

    return router


def _rig(console: ConsoleSession) -> APIRouter:
    router = APIRouter()
    _post_job(router, "/connect", console.connect)
    _post_job(router, "/check", console.check)
    _post_job(router, "/rail/home", console.home)

    @router.post("/settings")
    def settings(form: Settings) -> None:
        console.adjust(form.exposure_us, form.gain_db)

    @router.post("/subject")
    def subject(form: Subject) -> None:
        console.live.set_up(form.purpose)

    @router.post("/record")
    def record(form: NewTake) -> Response:
        return _begun(console.record(**form.model_dump()))

    @router.post("/rail/move")
    def move(form: Move) -> Response:
        return _begun(console.move(form.mm, form.relative))

    @router.post("/rail/answer")
    def answer(form: AnswerForm) -> None:
        console.live.questions.answer(form.number, form.text)

    return router


def _computing(console: ConsoleSession) -> APIRouter:
    router, processing = APIRouter(), console.processing
    _post_job(router, "/noise", processing.calibrate_noise)
    _post_job(router, "/truth", processing.average_truth)
    _post_job(router, "/verify", processing.verify)
    _post_job(router, "/repair", processing.repair)

    @router.post("/poses")
    def poses(form: Poses) -> Response:
        return _begun(processing.calibrate_poses(form.board))

    @router.post("/shot")
    def shot(form: ShotForm) -> Response:
        return _begun(processing.test_shot(form.take, form.view, form.crop_px, form.ignored))

    @router.post("/run")
    def run(form: Run) -> Response:
        return _begun(processing.denoise(form.take, form.method, form.ignored))

    @router.post("/export")
    def export(form: ExportForm) -> Response:
        return _begun(processing.export(form.result, form.kind))

    @router.post("/aside")
    def aside(form: Aside) -> None:
        processing.set_aside(form.take, form.undo)

    return router


def _viewing(console: ConsoleSession) -> APIRouter:
    router = APIRouter(prefix="/viewer")

    def chosen(result: str = "", shot: int | None = None) -> Viewable:
        if shot is not None:
            return console.processing.shots.kept(shot)
        record = _file_inside(console.folder, f"{RESULTS_FOLDER}/{result}/{RECORD_NAME}")
        return viewable_result(console.folder, record.parent)

    Shown = Annotated[Viewable, Depends(chosen)]

    @router.get("/index")
    def index(shown: Shown) -> Response:
        return _json(shown.index())

    @router.get("/pictures")
    def pictures(shown: Shown, view: str, instant: str, layer: str, box: Box = None) -> Response:
        x, y, width, height = box or (0, 0, 0, 0)
        part = (x, y, width, height) if min(width, height) > 0 else None
        return _json(shown.pictures(view, instant, layer, part))

    @router.get("/values")
    def values(shown: Shown, view: str, instant: str, x: int, y: int) -> Response:
        return _json(shown.values(view, instant, x, y))

    return router


def _post_job(router: APIRouter, path: str, begin: Callable[[], Job]) -> None:
    """Add the request for a job that takes no form."""
    router.post(path)(lambda: _begun(begin()))


def _json(document: Any) -> Response:
    return JSONResponse(plain(document))


def _begun(job: Job) -> Response:
    return JSONResponse(plain(job.summary()), 202)


def _refusal(request: Request, error: Exception) -> Response:
    if isinstance(error, RequestValidationError):
        found = ((str(fault["loc"][-1]), fault["msg"]) for fault in error.errors())
        faults = (f"{_FIELDS.get(key, key.capitalize())}: {why}." for key, why in found)
        return JSONResponse({"detail": " ".join(faults)}, 422)
    return JSONResponse({"detail": for_page(explain(error))}, 409)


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
