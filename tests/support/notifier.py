from pathlib import Path

from airflow.sdk import BaseNotifier


class FileNotifier(BaseNotifier):
    template_fields = ("message",)

    def __init__(self, path, message):
        super().__init__()
        self.path, self.message = path, message

    def notify(self, context):
        Path(self.path).write_text(self.message)
