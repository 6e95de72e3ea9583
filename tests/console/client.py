"""The console as its page sees it."""

import time
from contextlib import ExitStack
from dataclasses import dataclass

import httpx

from stenope.console.server import ConsoleServer


def until(condition, within_s=240):
    deadline_s = time.monotonic() + within_s
    while not (value := condition()):
        assert time.monotonic() < deadline_s, "it never happened"
        time.sleep(0.03)
    return value


@dataclass
class Console:
    server: ConsoleServer
    http: httpx.Client
    running: ExitStack | None = None

    @property
    def url(self):
        return self.server.guard.url

    @property
    def session(self):
        return self.server.console.folder

    def get(self, path, **query):
        return self.http.get(f"api/{path}", params=query).raise_for_status().json()

    def post(self, path, **form):
        return self.http.post(f"api/{path}", json=form)

    def finished(self, kind):
        def ended():
            jobs = self.get("state")["jobs"]
            return [job for job in jobs if job["kind"] == kind and job["outcome"] != "running"]

        return until(ended)[0]

    def do(self, path, **form):
        return self.finished(self.post(path, **form).raise_for_status().json()["kind"])

    def preview(self, **query):
        return until(lambda: len(shown := self.get("preview", **query)) > 1 and shown)

    def take(self, name):
        return next(take for take in self.get("session")["takes"] if take["name"] == name)

    def record(self, purpose="scene", frames=1, **form):
        """Record a take, and return it as the session shows it."""
        return self.take(self.do("record", purpose=purpose, frames=frames, **form)["take"])

    def calibrate_noise(self):
        for purpose in ("dark", "still"):
            self.record(purpose, 10)
        assert self.do("noise")["outcome"] == "done"

    def position_mm(self):
        return self.get("state")["rail"]["position_mm"]
