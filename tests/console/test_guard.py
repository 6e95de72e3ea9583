import socket

import pytest

from stenope.console.server import ConsoleServer
from tests.capture.rigs import rig_file


@pytest.fixture
def console(serve, tmp_path):
    return serve(rig_file(tmp_path, kind="rail"))


def test_requests_without_the_token_or_from_elsewhere_move_nothing(console):
    url = console.http.base_url
    token, port = url.path.strip("/"), url.port
    refused = [
        ("/api/rail/home", {}),
        (f"/{token[:-1]}/api/rail/home", {}),
        (f"/{token}x/api/rail/home", {}),
        ("/%C3%A9/api/rail/home", {}),
        (f"/{token}/api/rail/home", {"origin": "http://example.invalid"}),
        (f"/{token}/api/rail/home", {"origin": f"http://127.0.0.1:{port + 1}"}),
        (f"/{token}/api/rail/home", {"origin": "null"}),
        (f"/{token}/api/rail/home", {"host": f"example.invalid:{port}"}),
    ]
    for path, headers in refused:
        response = console.http.post(url.join(path), headers=headers)
        assert (response.status_code, token in response.text) == (403, False), (path, headers)
    assert console.http.get(url.join("/")).status_code == 403
    assert [job["kind"] for job in console.get("state")["jobs"]] == ["connect"]
    assert console.server.console.live.rail.position_mm() == 20

    own = {"origin": f"http://127.0.0.1:{port}"}
    assert console.http.get("api/rail/home", headers=own).status_code in (404, 405)
    assert console.http.post("api/rail/home", headers=own).status_code == 202
    assert console.finished("rail")["message"] == "The carriage is at 0.00 mm."


def test_it_listens_on_loopback_with_a_new_token_each_time(console, serve, tmp_path):
    [listener] = (one for server in console.server.servers for one in server.sockets)
    assert listener.getsockname()[0] == "127.0.0.1"
    other = serve(rig_file(tmp_path))
    assert len(other.http.base_url.path) > 32
    assert other.http.base_url.path != console.http.base_url.path


def test_the_browsers_command_line_gives_the_token_away_only_once(console):
    launch_url = console.server.guard.launch_url
    assert console.http.get(launch_url).headers["location"] == console.url
    assert console.http.get(launch_url).status_code == 403


def test_no_file_outside_the_session_is_served(console, tmp_path):
    console.do("record", purpose="scene", frames=1)
    (tmp_path / "secret.txt").write_text("secret")
    (console.session / ".hidden").write_text("secret")
    (console.session / "link.txt").symlink_to(tmp_path / "secret.txt")
    (console.session / "folder").symlink_to(tmp_path)
    names = ["%2e%2e/secret.txt", "..%2fsecret.txt", "..%5csecret.txt", f"{tmp_path}/secret.txt"]
    for name in [*names, "link.txt", "folder/secret.txt", ".hidden", "takes", "", "a%00b"]:
        assert console.http.get(f"session/{name}").status_code == 404, name
    assert console.http.get("%2e%2e/api.py").status_code == 404

    inside = console.http.get("session/takes/scene-1/take.yaml")
    assert "purpose: scene" in inside.text
    assert inside.headers["content-security-policy"].startswith("sandbox allow-scripts;")


@pytest.mark.parametrize("name", ["../out", "a/b", "..\\out", "C:out", "<b>x</b>", "nul"])
def test_a_typed_name_never_becomes_a_path(console, tmp_path, name):
    job = console.do("record", purpose="scene", frames=1, name=name)
    assert job["outcome"] == "failed"
    assert name in job["message"]
    assert "`take`" not in job["message"]
    assert console.post("run", take=name).status_code == 409
    assert [path.name for path in tmp_path.iterdir()] == ["rail.yaml"]


def test_two_rigs_do_not_share_a_session_unasked(stenope, tmp_path, monkeypatch):
    sessions = []

    def note_session(server):
        sessions.append(server.console.folder)
        server._listener.close()

    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(ConsoleServer, "serve_until_stopped", note_session)
    for kind in ("array", "rail"):
        stenope("console", rig_file(tmp_path, kind=kind), "--no-browser")
    assert [path.name.split("-")[0] for path in sessions] == ["array", "rail"]


def test_the_command_refuses_what_it_cannot_use(stenope, tmp_path):
    rig = rig_file(tmp_path)
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        cases = {
            f"Port {port} cannot be used": [rig, "--port", port],
            "missing.yaml": [tmp_path / "missing.yaml"],
            "is not a session": [rig, "--session", tmp_path],
        }
        for cause, arguments in cases.items():
            outcome = stenope("console", *arguments, "--no-browser")
            assert (outcome.status, outcome.out) == (2, "")
            assert cause in outcome.err
