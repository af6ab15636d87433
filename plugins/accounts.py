"""The simple auth manager under `cefrflow up`. It follows `cefrflow users` with no restart."""

import os
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import Any

from airflow.api_fastapi.auth.managers.simple.simple_auth_manager import SimpleAuthManager
from airflow.api_fastapi.auth.managers.simple.user import SimpleAuthManagerUser
from airflow.configuration import AIRFLOW_HOME, conf
from fastapi import FastAPI, Request, Response

from cefrflow.runner.accounts import AIRFLOW_ROLES, USERS_VARIABLE, Accounts

_CONFIGURED = conf.getlist("core", "simple_auth_manager_users")


class LiveAccounts(SimpleAuthManager):
    def get_fastapi_app(self) -> FastAPI | None:
        """Its login reads the users from the settings each time, past any subclass."""

        async def with_accounts(request: Request, answer: Callable[[Request], Awaitable[Response]]) -> Response:
            os.environ[USERS_VARIABLE] = ",".join(self._users())
            return await answer(request)

        if app := super().get_fastapi_app():
            app.middleware("http")(with_accounts)
        return app

    def deserialize_user(self, token: dict[str, Any]) -> SimpleAuthManagerUser:
        """A login would otherwise outlive its account by a day."""
        user = super().deserialize_user(token)
        known = {(name, role.lower()) for name, role, *_ in (each.split(":") for each in self._users())}
        if (user.username, (user.role or "").lower()) in known or conf.getboolean(
            "core", "simple_auth_manager_all_admins"
        ):
            return user
        raise ValueError("The account is gone.")

    def _users(self) -> list[str]:
        added = Accounts(Path(AIRFLOW_HOME)).added()
        return [*_CONFIGURED, *(f"{name}:{AIRFLOW_ROLES[role]}" for name, role in added.items())]
