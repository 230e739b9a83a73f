"""Pause, resume, stop and delete, as any screen asks for them."""

import asyncio
from typing import Any

from textual.app import App

from engine import runs
from engine.errors import UserError
from engine.runs import Run
from tui.screens.dialogs import ConfirmScreen


async def control(app: App[Any], verb: str, run: Run, minutes: str = "") -> None:
    """Call this from a worker: it waits for the run, and for the user's word before deleting."""
    if verb == "delete":
        question = f"Delete {run.name}, with its weights and history? This cannot be undone."
        if await app.push_screen_wait(ConfirmScreen(question, "Delete")):
            await asyncio.to_thread(runs.delete, run)
    elif verb == "resume":
        state = run.status().state
        if minutes and not minutes.replace(".", "", 1).isdecimal():
            raise UserError("/resume takes a number of minutes, or `all`.")
        if state in ("preparing", "training") and run.request() is None:
            raise UserError(f"{run.name} is already running.")
        if not minutes and state == "finished":
            raise UserError(f"{run.name} has finished. /resume 2 trains it for 2 minutes more.")
        await asyncio.to_thread(runs.resume, run, {"minutes": minutes or None})
    else:
        await asyncio.to_thread(runs.pause if verb == "pause" else runs.stop, run)
