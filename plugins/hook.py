"""The Hugging Face token, from an Airflow connection."""

from airflow.sdk import BaseHook
from airflow.sdk.exceptions import AirflowNotFoundException

from cefrflow.config.settings import DEFAULT_HUB_CONNECTION
from cefrflow.errors import ConfigError


class HuggingFaceHook(BaseHook):
    """The connection's password is the token. Airflow masks it in logs."""

    conn_name_attr = "hub_conn_id"
    default_conn_name = DEFAULT_HUB_CONNECTION
    conn_type = "huggingface"
    hook_name = "Hugging Face Hub"

    def __init__(self, hub_conn_id: str = default_conn_name) -> None:
        super().__init__()
        self.hub_conn_id = hub_conn_id

    def environment(self) -> dict[str, str]:
        """Variables for a child process. With no default connection there are none, and the usual login applies."""
        try:
            token = self.get_connection(self.hub_conn_id).password
        except AirflowNotFoundException as error:
            if self.hub_conn_id != self.default_conn_name:
                raise ConfigError(f"hub_connection: there is no Airflow connection {self.hub_conn_id}.") from error
            return {}
        return {"HF_TOKEN": token.strip()} if token else {}
