"""The worker, killed KILL_AFTER seconds into its step or unable to write a file past FILE_BYTES."""

import os
import resource
import signal
import sys
import threading

from cefrflow.publishing import publish  # noqa: F401 - so that the time goes to the step itself
from cefrflow.results import compute
from cefrflow.runner import worker

if sys.argv[1:] == ["annotate"]:
    from transformers import BertModel  # noqa: F401

    from cefrflow.annotators.prototype import model as prototype_model  # noqa: F401

compute.COMMIT_SECONDS = 0
if "KILL_AFTER" in os.environ:
    threading.Timer(float(os.environ["KILL_AFTER"]), os.kill, [os.getpid(), signal.SIGKILL]).start()
if "FILE_BYTES" in os.environ:
    os.dup2(os.open(os.devnull, os.O_WRONLY), 2)  # pytest keeps it in a file, which the limit would stop too
    resource.setrlimit(resource.RLIMIT_FSIZE, (int(os.environ["FILE_BYTES"]),) * 2)
worker.main()
