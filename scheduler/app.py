"""The one place that wires the service together."""

import flask

from scheduler.api.blueprint import api_blueprint
from scheduler.api.errors import handle_errors
from scheduler.managers.scheduler import SchedulerManager
from scheduler.model import limits


def create_app(manager: SchedulerManager) -> flask.Flask:
    app = flask.Flask("scheduler", static_folder=None)
    app.config["MAX_CONTENT_LENGTH"] = limits.BODY_BYTES
    # Otherwise `/v1/placements//confirm`, from an empty id, would be redirected to another route.
    app.url_map.merge_slashes = False
    app.register_blueprint(api_blueprint(manager))
    handle_errors(app)
    return app
