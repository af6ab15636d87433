"""A Hugging Face Hub on loopback, for the unmodified client. It can be told to misbehave."""

import base64
import hashlib
import json
import re
import tempfile
import threading
import time
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import parse_qs, unquote, urlsplit

import yaml

TOKEN = "hf_loopback_write_token"
READ_TOKEN = "hf_loopback_read_token"
OWNER = "school"


@dataclass
class Repo:
    private: bool = True
    gated: bool = False
    history: list = field(default_factory=list)  # (sha, title, files)
    refs: dict = field(default_factory=dict)  # but main: by full name, each with a history of its own

    @property
    def commits(self):
        return [commit for history in (self.history, *self.refs.values()) for commit in history]

    @property
    def stored(self):
        return sum(
            map(len, {data for _, _, files in self.commits for path, data in files.items() if ".parquet" in path})
        )

    @property
    def sha(self):
        return self.history[-1][0]

    @property
    def files(self):
        return self.history[-1][2]

    def branch(self, name):
        """As a repo of its own, which shares that history."""
        return self if name == "main" else Repo(history=self.refs[f"refs/heads/{name}"])

    def commit(self, files, title="by someone else"):
        self.history.append((hashlib.sha1(f"{time.time_ns()}{title}".encode()).hexdigest(), title, dict(files)))

    def save(self, folder):
        for name, content in self.files.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_bytes(content)
        return folder


@dataclass
class Fault:
    """Answers the next request whose path contains `path`. With `applied`, the request takes effect first."""

    path: str
    status: int = 500
    applied: bool = False
    hang: float = 0
    headers: dict = field(default_factory=dict)
    before: object = None  # called instead of failing


class Refusal(Exception):
    def __init__(self, status, code="", **headers):
        self.status, self.headers = status, {"X-Error-Code": code, "X-Error-Message": code, **headers}


class LoopbackHub:
    def __init__(self):
        self.repos, self.blobs, self.faults, self.requests = {}, {}, [], []
        self.upload_mode, self.quota = "lfs", float("inf")
        self.most_siblings = self.tree_page = None
        self.xet_folder = tempfile.TemporaryDirectory()
        self.lock = threading.Lock()
        self.server = ThreadingHTTPServer(("127.0.0.1", 0), type("Handler", (Handler,), {"hub": self}))
        self.url = f"http://127.0.0.1:{self.server.server_port}"
        threading.Thread(target=self.server.serve_forever, args=[0.02], daemon=True).start()

    def close(self):
        self.server.shutdown()
        self.server.server_close()
        self.xet_folder.cleanup()

    def add(self, name, files, kind="datasets", **settings):
        """`files` is a folder, or contents by path."""
        if isinstance(files, Path):
            files = {path.name: path.read_bytes() for path in files.iterdir()}
        repo = self.repos.setdefault((kind, name), Repo(**settings))
        repo.commit({path: data.encode() if isinstance(data, str) else data for path, data in files.items()})
        return repo

    def dataset(self, name):
        return self.repos["datasets", name]

    def environment(self, home, token=TOKEN):
        return {
            "HF_ENDPOINT": self.url,
            "HF_HOME": str(home),
            "HF_HUB_CACHE": str(home / "hub"),
            "HF_TOKEN": token,
            "HF_HUB_DISABLE_XET": "1",
            "HF_HUB_DISABLE_TELEMETRY": "1",
            "HF_UPDATE_DOWNLOAD_COUNTS": "0",
        }


REPO = r"(?P<name>[\w.-]+/[\w.-]+?)"
API = rf"/api/(?P<kind>datasets|models)/{REPO}"
ROUTES = {
    "/api/repos/create": "create",
    "/api/whoami-v2": "whoami",
    "/api/validate-yaml": "validate",
    r"/blobs/(?P<oid>\w+)": "put_blob",
    rf"{API}(/revision/(?P<revision>[^/]+))?": "info",
    rf"{API}/tree/(?P<revision>[^/]+)(/(?P<folder>.*))?": "tree",
    rf"{API}/paths-info/(?P<revision>[^/]+)": "paths_info",
    rf"{API}/refs": "refs",
    rf"{API}/commits/(?P<revision>[^/]+)": "commits",
    rf"{API}/auth-check(?P<write>/write)?": "auth_check",
    rf"{API}/preupload/(?P<branch>[^/]+)": "preupload",
    rf"{API}/xet-write-token/(?P<branch>[^/]+)": "xet_token",
    rf"{API}/commit/(?P<branch>[^/]+)": "commit",
    rf"{API}/super-squash/(?P<branch>[^/]+)": "squash",
    rf"{API}/branch/(?P<branch>[^/]+)": "branch",
    rf"/((?P<kind>datasets)/)?{REPO}\.git/info/lfs/objects/batch": "lfs_batch",
    rf"/((?P<kind>datasets)/)?{REPO}/resolve/(?P<revision>[^/]+)/(?P<path>.+)": "resolve",
}


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_):
        pass

    def do_GET(self):
        url = urlsplit(self.path)
        self.query, path, self.body = parse_qs(url.query), unquote(url.path), self.read_body()
        with self.hub.lock:
            self.hub.requests.append((self.command, path))
            fault = next((fault for fault in self.hub.faults if fault.path in path), None)
            if fault:
                self.hub.faults.remove(fault)
        if fault and fault.before:
            fault.before()
            fault = None
        with self.hub.lock:
            answer = self.route(path) if not fault or fault.applied else None
        if fault:
            time.sleep(fault.hang)
            answer = fault.status, b"<html>Sorry</html>", fault.headers
        status, content, headers = answer
        content = content if isinstance(content, bytes) else json.dumps(content).encode()
        try:
            self.send_response(status)
            for name, value in {"Content-Length": len(content), **headers}.items():
                self.send_header(name, str(value))
            self.end_headers()
            self.wfile.write(b"" if self.command == "HEAD" else content)
        except ConnectionError:
            self.close_connection = True

    do_HEAD = do_POST = do_PUT = do_GET

    def read_body(self):
        if self.headers.get("Transfer-Encoding") != "chunked":
            return self.rfile.read(int(self.headers.get("Content-Length", 0)))
        chunks = []
        while size := int(self.rfile.readline(), 16):
            chunks.append(self.rfile.read(size + 2)[:-2])
        self.rfile.readline()
        return b"".join(chunks)

    def route(self, path):
        try:
            for pattern, action in ROUTES.items():
                if found := re.fullmatch(pattern, path):
                    answer = getattr(self, action)(**found.groupdict())
                    return answer if isinstance(answer, tuple) else (200, answer, {})
            raise Refusal(404)
        except Refusal as refusal:
            return refusal.status, {"error": refusal.headers["X-Error-Code"]}, refusal.headers

    @property
    def token(self):
        token = self.headers.get("Authorization", "").removeprefix("Bearer ")
        return token if token in (TOKEN, READ_TOKEN) else None

    def repo(self, kind, name, write=False):
        repo = self.hub.repos.get((kind or "models", name))
        if repo is None or (repo.private and not self.token):
            raise Refusal(404 if self.token else 401, "RepoNotFound")
        if write and self.token != TOKEN:
            raise Refusal(403, "Forbidden")
        return repo

    def at(self, kind, name, revision):
        repo = self.repo(kind, name)
        named = repo.refs.get(f"refs/heads/{revision}") or repo.refs.get(f"refs/tags/{revision}")
        for sha, _, files in repo.commits:
            if sha == (repo.sha if revision in (None, "main") else named[-1][0] if named else revision):
                return sha, files
        raise Refusal(404, "RevisionNotFound")

    def whoami(self):
        if not self.token:
            raise Refusal(401, "Invalid credentials")
        role = "write" if self.token == TOKEN else "read"
        return {"name": "teacher", "orgs": [{"name": OWNER}], "auth": {"accessToken": {"role": role}}}

    def validate(self):
        return {"errors": [], "warnings": []}

    def create(self):
        asked = json.loads(self.body)
        if self.token != TOKEN:
            raise Refusal(403, "Forbidden")
        name = f"{asked['organization']}/{asked['name']}"
        kind = "datasets" if asked.get("type") == "dataset" else "models"
        status = 409 if (kind, name) in self.hub.repos else 200
        if status == 200:
            self.hub.add(
                name, {".gitattributes": "*.parquet filter=lfs"}, kind, private=asked.get("visibility") == "private"
            )
        return status, {"url": f"{self.hub.url}/{'datasets/' * (kind == 'datasets')}{name}"}, {}

    def info(self, kind, name, revision):
        sha, files = self.at(kind, name, revision)
        card = re.match(r"---\n(.*?)\n---", files.get("README.md", b"").decode(), re.DOTALL)
        return {
            "id": name,
            "sha": sha,
            "private": self.repo(kind, name).private,
            "siblings": [{"rfilename": path} for path in files][: self.hub.most_siblings],
            "usedStorage": self.repo(kind, name).stored,
            "cardData": yaml.safe_load(card[1]) if card else None,
        }

    def entries(self, kind, name, revision):
        files = self.at(kind, name, revision)[1]
        folders = {str(parent) for path in files for parent in Path(path).parents} - {"."}
        listed = [{"type": "directory", "path": path, "oid": "0" * 40, "size": 0} for path in sorted(folders)]
        return listed + [
            {"type": "file", "path": path, "oid": hashlib.sha1(data).hexdigest(), "size": len(data)}
            for path, data in sorted(files.items())
        ]

    def tree(self, kind, name, revision, folder):
        prefix = f"{folder.rstrip('/')}/" if folder else ""
        inside = [entry for entry in self.entries(kind, name, revision) if entry["path"].startswith(prefix)]
        if prefix and not inside:
            raise Refusal(404, "EntryNotFound")
        deep = self.query.get("recursive", [""])[0].lower() in ("true", "1")
        listed = [entry for entry in inside if deep or "/" not in entry["path"].removeprefix(prefix)]
        start = int(self.query.get("cursor", [0])[0])
        end = start + (self.hub.tree_page or len(listed))
        following = f'<{self.hub.url}{urlsplit(self.path).path}?recursive={deep}&cursor={end}>; rel="next"'
        return 200, listed[start:end], {"Link": following} if listed[end:] else {}

    def refs(self, kind, name):
        repo = self.repo(kind, name)
        every = {"refs/heads/main": repo.history} | repo.refs
        kinds = {"branches": "heads", "tags": "tags", "converts": "convert", "pullRequests": "pr"}
        return {
            key: [
                {"name": ref.rpartition("/")[2], "ref": ref, "targetCommit": history[-1][0]}
                for ref, history in every.items()
                if ref.startswith(f"refs/{folder}/")
            ]
            for key, folder in kinds.items()
        }

    def commits(self, kind, name, revision):
        repo = self.repo(kind, name)
        history = next(history for history in (repo.history, *repo.refs.values()) if history[-1][0] == revision)
        about = {"message": "", "authors": [], "date": "2026-03-01T00:00:00.000Z"}
        return [{"id": sha, "title": title} | about for sha, title, _ in reversed(history)]

    def paths_info(self, kind, name, revision):
        asked = parse_qs(self.body.decode())["paths"]
        return [entry for entry in self.entries(kind, name, revision) if entry["path"] in asked]

    def resolve(self, kind, name, revision, path):
        if self.repo(kind, name).gated:
            raise Refusal(403, "GatedRepo")
        sha, files = self.at(kind, name, revision)
        if path not in files:
            raise Refusal(404, "EntryNotFound", **{"X-Repo-Commit": sha})
        data = files[path]
        headers = {"X-Repo-Commit": sha, "ETag": f'"{hashlib.sha256(data).hexdigest()}"'}
        if span := re.fullmatch(r"bytes=(\d+)-(\d*)", self.headers.get("Range", "")):
            first, last = int(span[1]), min(int(span[2] or len(data)), len(data) - 1)
            return 206, data[first : last + 1], headers | {"Content-Range": f"bytes {first}-{last}/{len(data)}"}
        return 200, data, headers

    def auth_check(self, kind, name, write):
        self.repo(kind, name, write)
        return {}

    def preupload(self, kind, name, branch):
        self.repo(kind, name, write=True)
        paths = [file["path"] for file in json.loads(self.body)["files"]]
        modes = [self.hub.upload_mode if path.endswith(".parquet") else "regular" for path in paths]
        return {
            "files": [{"path": p, "uploadMode": m, "shouldIgnore": False} for p, m in zip(paths, modes, strict=True)]
        }

    def lfs_batch(self, kind, name):
        objects = json.loads(self.body)["objects"]
        if self.repo(kind, name, write=True).stored + sum(blob["size"] for blob in objects) > self.hub.quota:
            raise Refusal(403, "Private repository storage limit reached, please upgrade your plan")
        for blob in objects:
            if blob["oid"] not in self.hub.blobs:
                blob["actions"] = {"upload": {"href": f"{self.hub.url}/blobs/{blob['oid']}"}}
        return {"transfer": "basic", "objects": objects}

    def put_blob(self, oid):
        if hashlib.sha256(self.body).hexdigest() != oid:
            raise Refusal(400, "Wrong checksum")
        self.hub.blobs[oid] = self.body
        return {}

    def xet_token(self, kind, name, branch):
        self.repo(kind, name, write=True)
        url, expiry = f"local://{self.hub.xet_folder.name}", int(time.time()) + 3600
        headers = {"X-Xet-Cas-Url": url, "X-Xet-Access-Token": "xet", "X-Xet-Token-Expiration": expiry}
        return 200, {"casUrl": url, "accessToken": "xet", "exp": expiry}, headers

    def xet_blob(self, described):
        import hf_xet

        with tempfile.TemporaryDirectory() as scratch:
            with hf_xet.XetSession().new_file_download_group(endpoint=f"local://{self.hub.xet_folder.name}") as group:
                group.start_download_file(hf_xet.XetFileInfo(described["oid"], described["size"]), f"{scratch}/file")
            return Path(scratch, "file").read_bytes()

    def branch(self, kind, name, branch):
        repo = self.repo(kind, name, write=True)
        if f"refs/heads/{branch}" in repo.refs:
            raise Refusal(409, "Reference already exists")
        shas = [sha for sha, _, _ in repo.history]
        repo.refs[f"refs/heads/{branch}"] = repo.history[: shas.index(json.loads(self.body)["startingPoint"]) + 1]
        return {}

    def commit(self, kind, name, branch):
        repo = self.repo(kind, name, write=True).branch(branch)
        header, *operations = (json.loads(line) for line in self.body.splitlines())
        if header["value"].get("parentCommit", repo.sha) != repo.sha:
            raise Refusal(412, "A commit has happened since")
        files = dict(repo.files)
        for operation in operations:
            value = operation["value"]
            if operation["key"] == "file":
                files[value["path"]] = base64.b64decode(value["content"])
            elif operation["key"] == "lfsFile":
                files[value["path"]] = self.xet_blob(value) if value["algo"] == "xet" else self.hub.blobs[value["oid"]]
            elif files.pop(value["path"], None) is None:
                raise Refusal(404, "EntryNotFound")
        repo.commit(files, header["value"]["summary"])
        return {"commitOid": repo.sha, "commitUrl": f"{self.hub.url}/datasets/{name}/commit/{repo.sha}"}

    def squash(self, kind, name, branch):
        repo = self.repo(kind, name, write=True).branch(branch)
        repo.commit(repo.files, json.loads(self.body)["message"])
        del repo.history[:-1]
        return {}
