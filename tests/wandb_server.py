"""A stand-in for W&B's server on loopback. It keeps what it is sent, and can be down or slow."""

import gzip
import json
import os
import re
import subprocess
import sys
import threading
import time
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import unquote

KEY, ENTITY = "a1" * 20, "lab"


@dataclass
class StoredRun:
    fields: dict = field(default_factory=dict)
    """The variables of all upserts."""
    rows: dict = field(default_factory=dict)
    """The history by W&B's step. A row that is sent again replaces itself."""
    summary: dict = field(default_factory=dict)
    files: dict = field(default_factory=dict)
    exit_code: int | None = None

    @property
    def config(self):
        return {name: item["value"] for name, item in json.loads(self.fields["config"]).items()}

    @property
    def history(self):
        return [self.rows[step] for step in sorted(self.rows)]

    def curve(self, name):
        return [(row["trainer/global_step"], row[name]) for row in self.history if name in row]

    def file(self, name):
        """The content of the last table or picture that was logged as `name`."""
        return self.files[[row[name] for row in self.history if name in row][-1]["path"]]

    def table(self, name):
        content = json.loads(self.file(name))
        return [dict(zip(content["columns"], row, strict=True)) for row in content["data"]]


class WandbServer(ThreadingHTTPServer):
    """Use it in a `with`, and give a process its `environment`."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.environment = {"WANDB_BASE_URL": self.url, "WANDB_API_KEY": KEY, "WANDB_MODE": "online"}
        self.runs, self.reports = {}, []
        self.status = 200
        """What every request is answered with: 503 is an outage, and 401 a refused key."""
        self.history_delay = 0
        self.sweep, self.trials = {}, []
        """The config of the one sweep, and the values of each trial that an agent has yet to get."""

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()
        return self

    def __exit__(self, *exception):
        self.shutdown()
        self.server_close()

    def handle_error(self, request, address):
        """Clients drop their connections, above all when they are killed."""

    def stream(self, run, message):
        time.sleep(self.history_delay)
        files = message.get("files") or {}
        if chunk := files.get("wandb-history.jsonl"):
            run.rows |= {row["_step"]: row for row in map(json.loads, chunk["content"])}
        if chunk := files.get("wandb-summary.json"):
            run.summary = json.loads(chunk["content"][-1])
        if message.get("complete"):
            run.exit_code = message["exitcode"]
        return {"limits": {}}

    def query(self, text, variables):
        project = {"id": "project", "name": variables.get("project"), "entity": {"id": "1", "name": ENTITY}}
        if "upsertBucket" in text:
            name = variables.get("name") or variables["id"]
            run = self.runs.setdefault(name, StoredRun())
            run.fields |= {key: value for key, value in variables.items() if value is not None}
            bucket = {"id": name, "name": name, "project": project, "historyLineCount": len(run.rows)}
            return {"upsertBucket": {"bucket": bucket}}
        if "RunResumeStatus" in text:
            return {"model": project | {"bucket": self._resumable(variables["name"])}}
        if "createRunFiles" in text:
            folder = f"{self.url}/upload/{variables['run']}"
            files = [{"name": name, "uploadUrl": f"{folder}/{name}"} for name in variables["files"]]
            return {"createRunFiles": {"runID": variables["run"], "uploadHeaders": [], "files": files}}
        if "upsertView" in text:
            self.reports.append(variables)
            owner = {"id": "project", "name": variables["projectName"], "entityName": ENTITY}
            return {"upsertView": {"view": variables | {"id": "report", "project": owner}, "inserted": True}}
        if "ProjectInternalId" in text:
            synced = any(run.fields.get("project") == variables["projectName"] for run in self.runs.values())
            return {"project": {"internalId": "project"} if synced else None}
        if "SweepWithRuns" in text:
            return {"project": {"sweep": {"config": json.dumps(self.sweep), "runs": {"edges": []}}}}
        if "createAgent" in text:
            return {"createAgent": {"agent": {"id": "agent"}}}
        if "agentHeartbeat" in text:
            idle = not json.loads(variables["runState"])
            return {
                "agentHeartbeat": {"commands": json.dumps([self._trial()] if idle and self.trials else [])}
            }
        page = {"edges": [], "pageInfo": {"endCursor": None, "hasNextPage": False}}
        if "models(" in text:
            names = {run.fields.get("project") for run in self.runs.values()}
            details = {
                "entityName": ENTITY,
                "createdAt": "2020-01-01T00:00:00",
                "isBenchmark": False,
                "user": None,
            }
            nodes = [{"node": details | {"id": name, "name": name}} for name in names]
            return {"models": page | {"edges": nodes}}
        if "viewer" in text:
            user = {"id": "1", "entity": ENTITY, "username": ENTITY, "name": ENTITY, "flags": "{}"}
            details = {"email": None, "admin": False, "deletedAt": None, "teams": page, "apiKeys": page}
            return {"viewer": user | details}
        return {}

    def _trial(self):
        values = {name: {"value": value} for name, value in self.trials.pop().items()}
        return {"type": "run", "run_id": f"trial{len(self.trials)}", "program": "", "args": values}

    def _resumable(self, name):
        if not (run := self.runs.get(name)):
            return None
        return {
            "id": name,
            "name": name,
            "config": run.fields.get("config"),
            "wandbConfig": '{"t": {}}',
            "summaryMetrics": json.dumps(run.summary),
            "historyLineCount": len(run.rows),
            "historyTail": json.dumps([json.dumps(row) for row in run.history[-1:]]),
            "eventsTail": "[]",
            "eventsLineCount": 0,
            "logLineCount": 0,
        }


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_POST(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        if self.headers.get("Content-Encoding") == "gzip":
            body = gzip.decompress(body)
        status = self.server.status
        answer = json.dumps(self._answer(body) if status == 200 else {}).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(answer)))
        self.end_headers()
        self.wfile.write(answer)

    do_PUT = do_GET = do_POST

    def _answer(self, body):
        server, words = self.server, unquote(self.path).split("/")
        if words[1] == "go_down":
            server.status = 503
        elif words[1] == "upload":
            server.runs[words[2]].files["/".join(words[3:])] = body
        elif words[-1] == "file_stream":
            return server.stream(server.runs[words[-2]], json.loads(body))
        elif words[-1] == "graphql":
            request = json.loads(body)
            return {"data": server.query(request["query"], request.get("variables") or {})}
        return {}

    def log_message(self, *args):
        pass


def sync(printed, environment=None):
    """Run the `wandb sync` command in a printed line, as a user's shell would."""
    command = re.search(r"wandb sync .*", printed)[0]
    variables = {name: value for name, value in os.environ.items() if name != "WANDB_SERVICE"}
    variables |= (environment or {}) | {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
    done = subprocess.run(command, shell=True, env=variables, capture_output=True, text=True, timeout=60)
    assert (done.returncode, "ERROR" in done.stderr) == (0, False), done.stderr


def helper_processes(parent):
    """The ids of the wandb-core processes that `parent` started. They are in no process group of its."""
    found = subprocess.run(["pgrep", "-P", str(parent), "-r", "D,R,S", "wandb-core"], capture_output=True)
    return [int(word) for word in found.stdout.split()]
