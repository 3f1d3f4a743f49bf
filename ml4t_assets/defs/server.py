"""Running Dagster's web server and daemon, and leaving no process behind."""

import json
import os
import signal
import socket
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, suppress
from http.client import HTTPConnection
from pathlib import Path
from subprocess import DEVNULL, PIPE, STDOUT, Popen
from tempfile import TemporaryDirectory
from threading import Event, Thread

import psutil
from filelock import FileLock, Timeout

from ml4t_assets.defs.definitions import FIRST_STUDY, load_studies
from ml4t_assets.defs.instance import dagster_home, open_instance
from ml4t_assets.defs.names import LOCATION, study_job
from ml4t_assets.defs.status import abandon_runs
from ml4t_assets.defs.studies import environment_for
from ml4t_assets.errors import InputError, Ml4tError
from ml4t_assets.study.definition import Definition
from ml4t_resources.workspace import Workspace

Address = tuple[str, int]
Say = Callable[[str], None]
_SECONDS_TO_STOP = 5
# Every call to the code server has this limit, a tick's too. Dagster's minute is too short on a busy machine.
_DEFAULTS = {"PYTHONWARNINGS": "ignore", "DAGSTER_GRPC_TIMEOUT_SECONDS": "900"}


def serve(
    studies: Sequence[str], overrides: Sequence[str], root: Path, address: Address, poll: int, say: Say
) -> None:
    """Serve until the process is interrupted or terminated."""
    served = _valid_studies(studies, overrides, root, say)
    _check_free(address)
    Workspace(root).create()
    first_job = study_job(served[0].name if studies else FIRST_STUDY)
    environment = _DEFAULTS | os.environ | environment_for(studies, overrides, poll)
    environment |= {"ML4T_WORKSPACE": str(root), "DAGSTER_HOME": str(dagster_home(root))}
    environment |= {"ML4T_FIRST_PAGE": f"/locations/{LOCATION}/jobs/{first_job}"}
    watched = [Path(study).expanduser() for study in studies]
    watched += [study.path(file) for study in served for file in study.spec.plugins]
    stopped, ready, edited = _stop_signal(), False, _modified(watched)
    say("Starting Dagster...")
    with _only_daemon(root), TemporaryDirectory() as folder, closing(_Services(environment, say)) as services:
        channel = Path(folder) / "code"
        services.start(
            "dagster", "code-server", "start", "-m", LOCATION, "--socket", channel, "--log-level=error"
        )
        while not stopped.wait(0.1):
            if any(process.poll() is not None for process in services.started):
                raise Ml4tError("Dagster has stopped by itself. Its last words are above.")
            if len(services.started) == 1 and channel.exists():
                _start_clients(services, channel, address)
            if not ready and (ready := _answers(address)):
                say(f"The UI is at http://{address[0]}:{address[1]}. Ctrl-C stops it.")
                say(
                    f"Scoring {', '.join(study.name for study in served)} as new data arrives."
                    if studies
                    else f"It opens on {first_job}: press Materialize all. For a study of your own: ml4t ui STUDY"
                )
            if ready and edited != (edited := _modified(watched)):
                _reload(address)
        say("Stopping Dagster...")
    open_instance(root).dispose()  # which ends the runs that were killed


def _valid_studies(names: Sequence[str], overrides: Sequence[str], root: Path, say: Say) -> list[Definition]:
    """A faulty study is refused here, and not on a page of the UI, unless it has a deployment to trade."""
    studies = []
    for each in load_studies(names, overrides, root).values():
        if isinstance(each, Definition):
            studies.append(each)
        elif each.deployed:
            say(f"{each.error}\nUntil that is mended, only the deployment of {each.deployed.name} is served.")
            studies.append(each.deployed)
        else:
            raise each.error
    return studies


def _start_clients(services: "_Services", channel: Path, address: Address) -> None:
    """The web server and the daemon share one code server, so that a reload reaches both."""
    locations = channel.with_name("workspace.yaml")
    server = {"socket": str(channel), "location_name": LOCATION}
    locations.write_text(json.dumps({"load_from": [{"grpc_server": server}]}))
    host, port = address
    quiet = ["--dagster-log-level=error", "--uvicorn-log-level=error"]
    services.start("ml4t_assets.defs.webserver", "-w", locations, "--host", host, "--port", port, *quiet)
    services.start("ml4t_assets.defs.daemon", "run", "-w", locations, "--log-level=error")


def _modified(paths: Iterable[Path]) -> list[int]:
    times = []
    for path in paths:
        with suppress(OSError):  # A shipped study has no file here, and an editor may be replacing one.
            times.append(path.stat().st_mtime_ns)
    return times


def _reload(address: Address) -> None:
    """A run reads the study file as it is now, so the UI's marks must follow each edit."""
    query = f'mutation {{ reloadRepositoryLocation(repositoryLocationName: "{LOCATION}") {{ __typename }} }}'
    with suppress(OSError), closing(HTTPConnection(*address, timeout=60)) as connection:
        connection.request(
            "POST", "/graphql", json.dumps({"query": query}), {"Content-Type": "application/json"}
        )
        connection.getresponse().read()


def _check_free(address: Address) -> None:
    try:
        socket.create_server(address, family=socket.AF_INET6 if ":" in address[0] else socket.AF_INET).close()
    except OSError as error:
        raise InputError(
            f"Cannot serve on port {address[1]} of {address[0]}: {os.strerror(error.errno or 0).lower()}. "
            "Stop what is using it, or choose another with --port or --host."
        ) from None


def _answers(address: Address) -> bool:
    with suppress(OSError), socket.create_connection(address, timeout=1):
        return True
    return False


def _stop_signal() -> Event:
    stopped = Event()
    for name in {"SIGINT", "SIGTERM", "SIGHUP"}.intersection(dir(signal)):
        if name != "SIGHUP" or signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # as under nohup
            signal.signal(getattr(signal, name), lambda number, frame: stopped.set())
    return stopped


@contextmanager
def _only_daemon(root: Path) -> Iterator[None]:
    """Two daemons would ask for every run twice. With one, a run that it left unfinished is known to be dead."""
    with open_instance(root) as instance:
        try:
            lock = FileLock(root / "locks" / "ui").acquire(blocking=False)
        except Timeout:
            raise InputError(
                f"Another `ml4t ui` is serving {root}. Stop it, or give another --workspace."
            ) from None
        with lock:
            abandon_runs(instance)
            yield


class _Services:
    """Each has its own session, or Ctrl-C would reach them all and each would print a traceback."""

    def __init__(self, environment: Mapping[str, str], say: Say) -> None:
        self._environment, self._say = environment, say
        self.started: list[Popen[str]] = []

    def start(self, module: str, *arguments: object) -> None:
        process = Popen(
            [sys.executable, "-m", module, *map(str, arguments)],
            env=self._environment,
            stdin=DEVNULL,
            stdout=PIPE,
            stderr=STDOUT,
            errors="replace",
            start_new_session=True,
        )
        self.started.append(process)
        Thread(target=self._relay, args=(process.stdout,), daemon=True).start()

    def close(self) -> None:
        """Dagster's own shutdown waits for the runs under way. Whatever they have finished is stored already."""
        processes = psutil.Process().children(recursive=True)
        self._say = lambda line: None
        for process in processes:
            with suppress(psutil.NoSuchProcess):
                process.kill()
        psutil.wait_procs(processes, _SECONDS_TO_STOP)

    def _relay(self, lines: Iterable[str]) -> None:
        """A run prints every event as a debug line, and no setting of a code location turns that off."""
        for line in lines:
            if "DEBUG" not in line:
                self._say(line.rstrip())
