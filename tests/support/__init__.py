from pathlib import Path

doomed_worker_path = str(Path(__file__).with_name("doomed_worker.py"))
ROOT = Path(__file__).parents[2]
